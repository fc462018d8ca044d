"""Compare two sides one architecture after another, and gather the result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from gpusleuth import units
from gpusleuth.diff import dumps as dump_files
from gpusleuth.diff import selection, whole_listings
from gpusleuth.diff.difference import Difference
from gpusleuth.diff.function_diff import FunctionDiff
from gpusleuth.diff.launch import apply_launch
from gpusleuth.diff.regions import Ranking, ordered
from gpusleuth.diff.result import Diagnosis, DiffResult, Kernel, ResourceChange, Unread
from gpusleuth.diff.target import Comparison, compare_modules, other_architecture
from gpusleuth.errors import InputError
from gpusleuth.events import Listener, Progress
from gpusleuth.kernels.inventory import Inventory, Target
from gpusleuth.kernels.listing import SourceLine
from gpusleuth.kernels.model import Function, Module, digest
from gpusleuth.kernels.names import demangle
from gpusleuth.kernels.occupancy import Launch
from gpusleuth.kernels.resources import Category, Noise
from gpusleuth.kernels.sass.nvdisasm import Decoder
from gpusleuth.safekeeping import Keeper

_SIDES = ("before", "after")
# Any other difference changes these as well, so they are named only when they stand alone.
_SIDE_EFFECTS: set[Noise] = {"formatting", "packaging"}
#: Source lines take a second disassembly, so only this many instructions are looked up.
_MOST_INSTRUCTIONS_WITH_LINES = 300_000
_MOST_WHOLE_LISTINGS = 5


class Request(NamedTuple):
    patterns: Sequence[str]
    top: int
    launch: Launch


def with_unread(result: DiffResult, unread: Sequence[Unread]) -> DiffResult:
    """A change that was found stands, whatever was not read."""
    if unread and result.status != "changed":
        result = replace(result, status="incomplete")
    return replace(result, unread=[*result.unread, *unread])


def _unread(sides: Sequence[Inventory]) -> list[Unread]:
    old, new = (Counter(part.content for part in side.skipped) for side in sides)
    differing = [p for side in sides for p in side.skipped if old[p.content] != new[p.content]]
    return list(dict.fromkeys(Unread(part.path, part.what) for part in differing))


def _spare_ptx_differs(sides: Sequence[Inventory]) -> bool:
    old, new = ({digest(image.unpack()) for image in side.spare_ptx} for side in sides)
    return bool(old and new and old != new)


class Run:
    """Only one architecture's code is in memory at a time."""

    def __init__(
        self, sides: Sequence[Inventory], request: Request, dumps: Keeper, listener: Listener
    ) -> None:
        self._sides = sides
        self._request = request
        self._dumps = dumps
        self._listener = listener
        self._readable: dict[str, str] = {}
        self._ranking = Ranking(request.top, self._readable)
        self._kernels: list[Kernel] = []
        self._diagnoses: list[tuple[float, Diagnosis]] = []
        self._whole: dict[tuple[str, str], whole_listings.WholeListing] = {}
        self._categories: set[Category] = set()
        self._noise: set[Noise] = set()
        self._lacking: set[str] = set()
        self._warnings: list[str] = []

    def compare(self, targets: selection.TargetPair) -> None:
        target = targets.after
        before, after = self._load(targets)
        self._take_note(target, before, after)

        def show_progress(done: int, total: int) -> None:
            activity = f"Comparing {units.count(total, 'instruction')} of {target.arch}"
            self._listener.progress(Progress(activity, 100 * done // total, 100))

        patterns = self._request.patterns
        comparison = compare_modules(before, after, patterns, self._readable, show_progress)
        function_diffs = comparison.function_diffs
        differences = [difference for f in function_diffs for difference in f.differences]
        differences += comparison.general_differences
        if targets.before != target:
            self._warnings.append(
                f"{targets.before.arch} before is compared with {target.arch} after."
            )
            if not targets.is_equivalent:
                differences.append(other_architecture(targets.before.arch, target.arch))
        self._categories.update(*(difference.categories for difference in differences))
        self._noise |= comparison.noise.union(*(f.noise for f in function_diffs))
        with_lines = _request_lines(function_diffs)
        leading = self._ranking.add(target.arch, differences)
        with_lines.update(filter(None, (difference.after for difference in leading)))
        for function_diff in function_diffs:
            function = function_diff.pair.latest
            lines = function.module.source_lines(function) if function in with_lines else {}
            self._add_kernel(target, function_diff, lines)
        self._keep_listings(target, comparison, leading)

    def _load(self, targets: selection.TargetPair) -> list[list[Module]]:
        decoders = {target: Decoder(target.arch) for target in (targets.before, targets.after)}
        loaded = []
        for side, target in zip(self._sides, (targets.before, targets.after), strict=True):
            loaded.append(side.load(target, decoders[target]))
            apply_launch(loaded[-1], side.path, self._request.launch)
        return loaded

    def _keep_listings(
        self, target: Target, comparison: Comparison, leading: Sequence[Difference]
    ) -> None:
        pairs = comparison.decoded
        if comparison.is_brief:
            names = {difference.name for difference in leading}
            pairs = [pair for pair in pairs if pair.latest.name in names]
            self._warnings.append(
                f"So much {target.arch} code differs that each function is one region, and the "
                "dumps hold only the leading ones. --kernel gives the detail of any other."
            )
        for number, side in enumerate(_SIDES):
            functions = [f for pair in pairs if (f := (pair.before, pair.after)[number])]
            dump_files.write_listings(self._dumps, side, target, functions)
        decoded = {(pair.before, pair.after) for pair in pairs}
        for before, after in dict.fromkeys(
            (d.before, d.after) for d in leading[:_MOST_WHOLE_LISTINGS]
        ):
            if before and after and (before, after) in decoded:
                whole = whole_listings.side_by_side(before, after, target.arch)
                self._whole[after.name, target.arch] = whole

    def _take_note(self, target: Target, before: list[Module], after: list[Module]) -> None:
        names = {function.name for module in (*before, *after) for function in module.functions}
        self._readable |= demangle(sorted(names - self._readable.keys()))
        self._lacking.update(*(module.lacks for module in (*before, *after)))
        for side, modules in zip(_SIDES, (before, after), strict=True):
            if not modules:
                self._warnings.append(
                    f"The side {side} has no {target.isa} code for {target.arch}."
                )

    def _add_kernel(
        self, target: Target, function_diff: FunctionDiff, lines: Mapping[int, SourceLine]
    ) -> None:
        pair, examination = function_diff.pair, function_diff.examination
        before, latest = pair.before, pair.latest
        kernel = Kernel(
            latest.name,
            self._readable[latest.name],
            target.arch,
            function_diff.status,
            ordered(function_diff.categories),
            ResourceChange(*(side.resources if side else None for side in (before, pair.after))),
            _ordered_noise(function_diff.noise),
            before.name if before and before.name != latest.name else None,
            latest.module.origin,
            target.isa,
            examination.work(lines) if examination else [],
        )
        self._kernels.append(kernel)
        for conclusion in examination.conclusions if examination else ():
            self._diagnoses.append(
                (conclusion.rank, conclusion.diagnosis(latest, target.arch, lines))
            )

    def finish(self, warnings: list[str]) -> DiffResult:
        selection.require_matches(self._request.patterns, self._readable)
        if not (self._kernels or self._categories or _unread(self._sides)):
            raise InputError(
                f"{self._sides[0].path} and {self._sides[1].path} hold no device code at all.",
                "Check that the kernels are compiled in, and that templates are instantiated.",
            )
        if self._lacking:
            hidden = ", ".join(sorted(self._lacking))
            warnings.append(f"The listing does not show: {hidden}. Compare the binaries for those.")
        dump_files.write_index(self._dumps, self._kernels)
        regions = self._ranking.regions()
        shown = [
            key for key in dict.fromkeys((r.kernel, r.arch) for r in regions) if key in self._whole
        ]
        whole_listings.write(
            self._dumps, [self._whole[key] for key in shown[:_MOST_WHOLE_LISTINGS]]
        )
        noise = self._noise - _SIDE_EFFECTS or self._noise
        if self._categories:
            noise = {kind for k in self._kernels if k.status == "noise" for kind in k.noise}
        elif _spare_ptx_differs(self._sides):
            warnings.append(
                "The PTX beside the machine code differs. Newer GPUs run it, and --ptx compares it."
            )
        result = DiffResult(
            "changed" if self._categories else "noise" if noise else "identical",
            str(self._sides[0].path),
            str(self._sides[1].path),
            ordered(self._categories),
            _ordered_noise(noise),
            self._kernels,
            regions,
            self._ranking.count,
            str(self._dumps.base),
            [*self._warnings, *warnings],
            diagnoses=list(
                dict.fromkeys(d for _, d in sorted(self._diagnoses, key=lambda entry: -entry[0]))
            ),
        )
        return with_unread(result, _unread(self._sides))


def _request_lines(function_diffs: Sequence[FunctionDiff]) -> set[Function]:
    """For the functions with the weightiest diagnoses."""
    ranks = {f.pair.latest: f.lead.rank for f in function_diffs if f.lead}
    chosen, size = set(), 0
    for function in sorted(ranks, key=lambda function: -ranks[function]):
        if size < _MOST_INSTRUCTIONS_WITH_LINES:
            size += function.module.size_of(function)
            function.module.request_lines(function)
            chosen.add(function)
    return chosen


def _ordered_noise(kinds: set[Noise]) -> list[Noise]:
    return sorted(kinds, key=get_args(Noise).index)
