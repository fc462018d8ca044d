"""Split a function into its loops and the code outside them, and count the work of each."""

import functools
import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import chain, groupby

from gpusleuth.diff.diagnosing import tracing
from gpusleuth.kernels.amd import work as amd
from gpusleuth.kernels.body import Body
from gpusleuth.kernels.listing import Form, Role
from gpusleuth.kernels.loops import Loop, loop_tree
from gpusleuth.kernels.sass import work as sass
from gpusleuth.kernels.work import OTHER, Work

VOCABULARIES = {"sass": sass.VOCABULARY, "amdgcn": amd.VOCABULARY}
#: ptxas never gives a kernel fewer, so one that has fewer is not short of registers.
_FEWEST_REGISTERS_WHEN_SPILLING = 24
_RECIPROCAL_DISTANCE = 16
_LARGEST_UNROLLING = 64
ARITHMETIC = ("float", "fp64", "matrix", "warpgroup-matrix")


class Profile:
    """One function. `marks` names the instructions that the diagnoses look for."""

    def __init__(self, body: Body) -> None:
        self.function = body.function
        self.graph = body.graph
        self.listing = body.listing
        self.forms = body.forms
        self.external_calls = {f for f in body.form_counts if f.role is Role.EXTERNAL_CALL}
        vocabulary = VOCABULARIES[self.function.module.isa]
        instructions = self.listing.instructions
        work_of = {form: vocabulary.work(form) for form in body.form_counts}
        self.works = list(map(work_of.__getitem__, body.forms))
        changes = [item.writes or vocabulary.changes(item) for item in instructions]
        self.code = tracing.Code(instructions, self.works, vocabulary, changes)
        self.notable = [index for index, work in enumerate(self.works) if work is not OTHER]
        if self.function.module.isa == "amdgcn" and self.function.resources.local_memory != 0:
            for index in amd.stack_buffer_accesses(instructions):
                if self.works[index].space:
                    self.works[index] = self.works[index]._replace(space="local")
        self.marks: dict[int, str] = {index: self.works[index].kind for index in self.notable}
        self._mark_local_accesses()
        self._mark_divisions()
        self.root = Stretch(self, loop_tree(self.graph))

    def _mark_local_accesses(self) -> None:
        local = [index for index in self.notable if self.works[index].space == "local"]
        is_slot = self.code.vocabulary.is_stack_slot
        slots = [index for index in local if is_slot(self.listing.instructions[index])]
        reloads = [index for index in slots if self.works[index].kind == "load"]
        is_indexed = len(slots) < len(local)
        if self._spills(reloads, is_indexed=is_indexed):
            self.marks |= dict.fromkeys(local, "array") | dict.fromkeys(slots, "spill")
        elif reloads or is_indexed:
            self.marks |= dict.fromkeys(local, "array")

    def _spills(self, reloads: Sequence[int], *, is_indexed: bool) -> bool:
        """Stores alone pass arguments, as to printf."""
        if stated := self.function.properties.get("vgpr_spill_count"):
            return stated.value != "0"
        # ptxas flags the last use of a spilled value.
        if any(".LU" in self.listing.instructions[index].form.opcode for index in reloads):
            return True
        registers = self.function.resources.registers or _FEWEST_REGISTERS_WHEN_SPILLING
        return bool(reloads) and not is_indexed and registers >= _FEWEST_REGISTERS_WHEN_SPILLING

    def _mark_divisions(self) -> None:
        if "integer-division" not in self.marks.values():
            return
        for index in tracing.division_steps(self.code):
            kind = self.works[index].kind
            if kind == "high-product":
                self.marks[index] = "quotient"
            elif kind in ("float", "reciprocal"):
                self.works[index], self.marks[index] = OTHER, "other"
            elif kind == "integer-division":
                self._unmark_reciprocal_before(index)

    def _unmark_reciprocal_before(self, start: int) -> None:
        """AMD's 64-bit division starts from a reciprocal like any other."""
        instructions = self.listing.instructions
        for index in range(max(start - _RECIPROCAL_DISTANCE, 0), start):
            is_source = not set(instructions[index].writes).isdisjoint(instructions[start].reads)
            if is_source and self.works[index].kind == "reciprocal":
                self.marks[index] = "other"


class Stretch:
    """A loop without the loops inside it, or the code outside all loops."""

    def __init__(self, profile: Profile, loop: Loop) -> None:
        self.profile = profile
        self.depth = loop.depth
        self.head = loop.head
        self._loop = loop
        self._blocks = [range(block, profile.graph.end_of[block]) for block in loop.own_blocks]
        self.indices = list(chain.from_iterable(self._blocks))
        self._notable = list(filter(profile.marks.__contains__, self.indices))
        self._all_inner = [Stretch(profile, inner) for inner in loop.inner]
        #: The smaller copies that run the iterations which unrolling leaves over.
        self.remainders: list[Stretch] = []

    @functools.cached_property
    def inner(self) -> list["Stretch"]:
        """One for each loop of the source, as far as that can be told."""
        main: list[Stretch] = []
        for loop in sorted(self._all_inner, key=lambda loop: -len(loop.indices)):
            owners = [other for other in main if loop._is_remainder_of(other)]
            # A second copy of one size is another loop of the source.
            owners = [
                o
                for o in owners
                if not any((r.work, r.step) == (loop.work, loop.step) for r in o.remainders)
            ]
            if owners:
                min(owners, key=lambda other: abs(other.head - loop.head)).remainders.append(loop)
            else:
                main.append(loop)
        return sorted(main, key=lambda loop: loop.head)

    def _is_remainder_of(self, other: "Stretch") -> bool:
        if len(other._all_inner) < len(self._all_inner) or len(other.indices) == len(self.indices):
            return False
        if not self.work and not other.work:
            return bool(self.step and other.step and self.step.size < other.step.size)
        ratio = common_ratio(other.work, self.work) if self.work.keys() == other.work.keys() else 0
        return bool(ratio and ratio >= 2 and ratio.denominator == 1 and other.step != (1, True))

    @property
    def anchor(self) -> int:
        """An instruction whose source line stands for the stretch: a loop's branch back."""
        successors = self.profile.graph.successors
        latches = [block for block in self._blocks if self.head in successors[block.start]]
        return latches[-1][-1] if latches and self.depth else self.head

    @functools.cached_property
    def parts(self) -> list["Stretch"]:
        """This one, and the loops at any depth inside it."""
        return [self, *(part for loop in self.inner for part in loop.parts)]

    @functools.cached_property
    def marked(self) -> Mapping[str, list[int]]:
        """The instructions under each mark, with those of the subroutines that a loop calls."""
        found = defaultdict(list)
        marks = self.profile.marks
        for index in [*self._notable, *filter(marks.__contains__, self._called)]:
            found[marks[index]].append(index)
        return found

    @functools.cached_property
    def _called(self) -> list[int]:
        graph = self.profile.graph
        calls = graph.calls.keys() & self._loop.own_blocks if self.depth else ()
        blocks = set().union(*map(graph.reach, {graph.calls[call] for call in calls}))
        return [index for block in blocks for index in range(block, graph.end_of[block])]

    @functools.cached_property
    def accesses(self) -> list[int]:
        works = self.profile.works
        return [index for index in self._notable if works[index].space]

    @functools.cached_property
    def _written(self) -> set[int]:
        own = map(self.profile.code.changes.__getitem__, [*self.indices, *self._called])
        return set().union(*own, *(loop._written for loop in self._all_inner))

    @functools.cached_property
    def fixed(self) -> list[int]:
        """The accesses that go to one address in every iteration, with no barrier to ask for it."""
        # A callee may return another address each time.
        if not self.depth or not self.profile.external_calls.isdisjoint(self._forms):
            return []
        spaces = ("global",) if "barrier" in self.marked else ("global", "shared")
        accesses = {index for index in self.accesses if self.profile.works[index].space in spaces}
        if not accesses:
            return []
        code = self.profile.code
        return list(tracing.fixed_accesses(code, self._blocks, accesses, self._written))

    @functools.cached_property
    def repeated(self) -> list[int]:
        code = self.profile.code
        starts = sorted(block.start for block in self._blocks)
        in_global = [index for index in self.accesses if code.works[index].space == "global"]
        blocks = (list(part) for _, part in groupby(in_global, functools.partial(bisect, starts)))
        return [i for block in blocks if block[1:] for i in tracing.repeated_accesses(code, block)]

    @functools.cached_property
    def streamed(self) -> Counter[Work]:
        """The accesses that are neither fixed nor local."""
        works, fixed = self.profile.works, set(self.fixed)
        return Counter(
            works[index]
            for index in self.accesses
            if index not in fixed and works[index].space != "local"
        )

    @functools.cached_property
    def work(self) -> Counter[str]:
        """What unrolling multiplies: the arithmetic, and the bytes that are moved."""
        found: Counter[str] = Counter()
        for index in self._notable:
            if (work := self.profile.works[index]).kind in ARITHMETIC:
                found[work.kind] += work.amount
        for work, count in self.streamed.items():
            found[f"{work.space} {work.kind}"] += work.amount * count
        return found

    @functools.cached_property
    def traits(self) -> set[str]:
        opcodes = {form.opcode for form in self._forms}
        return {*self.work, *self.marked, *(opcode.partition(".")[0] for opcode in opcodes)}

    @functools.cached_property
    def _forms(self) -> set[Form]:
        return set(map(self.profile.forms.__getitem__, self.indices))

    @property
    def arithmetic(self) -> int:
        return sum(self.work[kind] for kind in ARITHMETIC)

    @functools.cached_property
    def step(self) -> tracing.Step | None:
        if not self.depth:
            return None
        works = self.profile.works
        comparisons = [index for index in self._notable if works[index].kind == "comparison"]
        return tracing.counter_step(self.profile.code, self.indices, comparisons, self._written)

    @functools.cached_property
    def copies(self) -> int | None:
        """How many iterations of the source a pass holds, where this loop alone shows that."""
        if not self.depth or self.step == (1, True):
            return 1
        if self.remainders:
            smallest = self.remainders[-1]
            if ratio := common_ratio(self.work, smallest.work):
                return int(ratio) * (smallest.copies or 1)
        element = min([4, *(work.amount for work in self.streamed)])
        # Arithmetic may be fused across iterations, so accesses tell more where there are any.
        moved = [n // element for kind, n in self.work.items() if kind not in ARITHMETIC]
        repeats = math.gcd(*(moved or self.work.values()))
        size = self.step.size if self.step else 0
        if 1 < size <= _LARGEST_UNROLLING and repeats % size == 0:
            return size
        if size == 1:
            repeats = math.gcd(repeats, self.arithmetic)
        return 1 if repeats == 1 and not self.remainders else None


def ratios(these: Counter[str], those: Counter[str]) -> list[Fraction]:
    return sorted(Fraction(these[kind], those[kind]) for kind in these.keys() & those.keys())


def common_ratio(these: Counter[str], those: Counter[str]) -> Fraction | None:
    """The factor between two counts, if it is the same for each kind of work that both have."""
    pairs = [(these[kind], those[kind]) for kind in these.keys() & those.keys()]
    if pairs and all(this * pairs[0][1] == that * pairs[0][0] for this, that in pairs):
        return Fraction(*pairs[0])
    return None
