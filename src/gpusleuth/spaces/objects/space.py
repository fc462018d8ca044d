"""The objects that differ between two builds as a space."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.kernels import names
from gpusleuth.search.actions import Behaviour
from gpusleuth.search.answers import Answer, Check
from gpusleuth.search.points import Point
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.experiments import Experiments
from gpusleuth.spaces.explanation import Attachment, Explanation, Link
from gpusleuth.spaces.objects import (
    built_in_paths,
    changed_headers,
    compile_commands,
    inline_functions,
    planning,
)
from gpusleuth.spaces.objects.builds import Build
from gpusleuth.spaces.objects.mixing import Mix
from gpusleuth.spaces.objects.plan import Object, Plan, file_of
from gpusleuth.spaces.objects.subject import Subject
from gpusleuth.spaces.sets import SetSpace
from gpusleuth.spaces.settings import Settings
from gpusleuth.units import count
from gpusleuth.workspace.setup import Setup
from gpusleuth.workspace.slot import read_state

KIND = "objects"
_ALL_INCLUDERS = "all that include its changed headers"
_MOST_HEADERS_NAMED = 3


def arguments_for(plan: Plan, *, bad_links: bool = False) -> dict[str, object]:
    return {
        "mix": msgspec.to_builtins(Mix(plan.good, plan.bad, plan.save(), bad_links=bad_links)),
        "names": [each.name for each in plan.objects],
        "warnings": list(plan.warnings),
    }


def _with_all_includers(answer: Answer) -> Point:
    return answer.new.entering("headers", _ALL_INCLUDERS)


class ObjectSpace(SetSpace):
    """A point inside a mix is an experiment on the objects that were found.

    It either has one take some of its inline functions from the others, or adds the objects that
    include the same changed headers.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._mix = msgspec.convert(settings.arguments["mix"], Mix)
        self._place_of = {name: place for place, name in enumerate(settings.arguments["names"])}
        #: Objects that every mix takes from the bad build, since they pass only all together.
        self._held: list[str] = settings.arguments.get("held", [])
        self._sharing = cache(self._read_sharing)
        self._shared_functions = cache(self._read_shared_functions)

    @cached_property
    def items(self) -> Sequence[str]:
        held = set(self._held)
        return [name for name in self._place_of if name not in held]

    def label(self, point: Point) -> str:
        return f"{point.id} with {point.inner_id}" if point.inside else point.id

    def setup_with(self, chosen: Sequence[str]) -> Setup:
        return Setup(values=self._mix_of(chosen).as_values())

    def setup(self, point: Point) -> Setup:
        if not point.inside:
            return super().setup(point)
        if point.inner_id == _ALL_INCLUDERS:
            return self.setup_with([*self.chosen_at(point), *self._sharing(point.id).others])
        mix = self._mix_of(self.chosen_at(point), subject=point.path)
        return Setup(values=replace(mix, yielded=int(point.inner_id.split()[0])).as_values())

    def next_to_compare(
        self, answer: Answer, compared: Mapping[Point, Behaviour], unbuilt: Collection[Point]
    ) -> Point | None:
        def inquiry(known: Experiments) -> object:
            if self._is_mismatch(answer, known):
                return None
            return [self._inline_culprit(name, answer, known) for name in self.items_of(answer)]

        return Experiments(compared, unbuilt).next_for(inquiry)

    def refutation(self, answer: Answer, compared: Mapping[Point, Behaviour]) -> str | None:
        if compared.get(_with_all_includers(answer)) != "old":
            return None
        return (
            f"A mix with the bad build's {self.describe_change(answer)} fails only because it "
            f"combines two versions of {self._headers_in(answer)}. It passes when all the objects "
            "that include them come from the bad build."
        )

    def search_again(self, end: SearchEnd) -> Settings | None:
        reason = self.refutation(end.answer, end.conclusion.compared)
        if reason is None:
            return None
        failing = end.answer.new
        held = [*self._held, *self.chosen_at(failing), *self._sharing(failing.id).others]
        warnings = [
            *self.warnings(),
            f"{reason} So the search was repeated with those in every mix.",
        ]
        arguments = self.settings.arguments | {"held": held, "warnings": warnings}
        return replace(self.settings, arguments=arguments)

    def explain_items(self, found: Sequence[str], end: SearchEnd) -> Explanation:
        links, warnings = [], []
        for name in found:
            each = self._object(name)
            before = f"{self._plan.good}/{each.path}" if each.good else None
            after = f"{self._plan.bad}/{each.path}" if each.bad else None
            link = Link("object", each.source, before, after, end.conclusion.confidence)
            links.append(replace(link, attachments=tuple(self._commands_of(each))))
        for name in self.items_of(end.answer):
            if function := self._inline_culprit(name, end.answer, Experiments.of(end.conclusion)):
                warnings.append(self._on_link_order(self._object(name), function))
        if others := self._sharing(end.answer.new.id).others:
            warnings.append(
                f"{self.describe_change(end.answer)} shares {self._headers_in(end.answer)} with "
                f"{count(len(others), 'other object')}, and the two builds had other versions of "
                "that. If a type's layout changed, a mix can fail only because its objects "
                "disagree. Read the change to the header, or bisect the commits."
            )
        return Explanation(
            chain=tuple(links),
            warnings=tuple(warnings),
            next_steps=tuple(self._on_going_deeper()),
            checks=tuple(self._on_loading(found, end)),
        )

    def next_searches(self, end: SearchEnd) -> Sequence[Settings]:
        searches = []
        for answer in (end.answer, *end.conclusion.other_culprits):
            partners = self.items_of(answer)
            for name in partners:
                each = self._object(name)
                if commands := compile_commands.pair_of(*self._builds, each.path):
                    mix, version = (
                        self._mix_of(partners, name),
                        self._builds[0].producer_of(each.path),
                    )
                    subject = Subject(each.source, mix, commands, version)
                    searches += subject.next_searches(self.settings)
        return searches

    def searches_instead(self, status: str) -> Sequence[Settings]:
        """The bad objects may need LTO, a newer linker or another library."""
        mix = self._mix
        if status != "unbuildable" or mix.bad_links:
            return ()
        if not all(each.good and each.bad for each in self._plan.objects):
            return ()
        plan = planning.plan_for(mix.good, mix.bad, bad_links=True)
        return [replace(self.settings, arguments=arguments_for(plan, bad_links=True))]

    def next_steps(self, status: str) -> Iterator[str]:
        if status == "good-fails":
            yield "The first folder must be the good one. Check that the test passes in it."
        if status == "bad-passes":
            yield (
                "This mix has every object of the bad build. If the test does fail in that folder, "
                "the cause is in its links, or in a file that is no object: compare those."
            )
        if status == "unbuildable":
            yield (
                "Read the log of the link: the bad objects may need another library, or a newer "
                "linker, than the good build has."
            )

    def warnings(self) -> Sequence[str]:
        return tuple(self.settings.arguments["warnings"])

    def bytes_per_slot(self) -> int:
        return storage.bytes_under(Path(self._mix.good))

    def files_outside_run(self) -> Sequence[Path]:
        return [file_of(self._mix.plan)]

    @cached_property
    def _plan(self) -> Plan:
        return self._mix.load()

    @cached_property
    def _builds(self) -> tuple[Build, Build]:
        return Build(self._mix.good), Build(self._mix.bad)

    def _object(self, name: str) -> Object:
        return self._plan.objects[self._place_of[name]]

    def _mix_of(self, chosen: Sequence[str], subject: str | None = None) -> Mix:
        mix = self._mix.taking({self._place_of[name] for name in (*self._held, *chosen)})
        return replace(mix, subject=self._place_of[subject]) if subject else mix

    def _read_sharing(self, mix: str) -> changed_headers.Sharing:
        blamed = [self._object(name) for name in self.chosen_at(Point(mix))]
        return changed_headers.sharing(*self._builds, blamed, list(map(self._object, self.items)))

    def _is_mismatch(self, answer: Answer, known: Experiments) -> bool:
        has_others = bool(self._sharing(answer.new.id).others)
        return has_others and known.outcome(_with_all_includers(answer)) == "passes"

    def _headers_in(self, answer: Answer) -> str:
        return ", ".join(self._sharing(answer.new.id).headers[:_MOST_HEADERS_NAMED])

    def _read_shared_functions(self, name: str) -> list[str]:
        each = self._object(name)
        if not each.bad or self.settings.goal == "kernel":
            return []
        return inline_functions.shared_by(each, self._plan)

    def _inline_culprit(self, name: str, answer: Answer, known: Experiments) -> str | None:
        """The function whose copy from another object fixes the failure, if there is one."""
        functions = self._shared_functions(name)

        def is_fixed(how_many: int) -> bool:
            point = answer.new.entering(name, f"{how_many} of its inline functions from elsewhere")
            return known.outcome(point) == "passes"

        failing, fixed = 0, len(functions)
        if not functions or not is_fixed(fixed):
            return None
        while fixed - failing > 1:
            middle = (failing + fixed) // 2
            failing, fixed = (failing, middle) if is_fixed(middle) else (middle, fixed)
        return functions[fixed - 1]

    def _on_link_order(self, each: Object, function: str) -> str:
        readable = names.demangle([function])[function]
        header = inline_functions.header_with(readable, self._builds[1].headers_of(each.path))
        where = f" from {header}" if header else ", whose header was not found"
        return (
            f"The blame on {each.source} follows link order. The failure is in the inline function "
            f"or template {readable}{where}. Several objects have a copy, and the linker keeps "
            "this one's. With a good object's copy in its place, the test passes."
        )

    def _commands_of(self, each: Object) -> Iterator[Attachment]:
        for side, build in zip(("good", "bad"), self._builds, strict=True):
            if command := build.compile_command(each.path):
                title = f"How the {side} build compiled {each.source}"
                yield Attachment(title, shlex.join(command.words))

    def _on_going_deeper(self) -> Iterator[str]:
        if self.settings.goal == "metric":
            yield (
                "Passes are not searched for a timing, since half-optimised code is slow anyway. "
                "`gpusleuth diff` compares the kernels of the two objects."
            )

    def _on_loading(self, found: Sequence[str], end: SearchEnd) -> Iterator[Check]:
        slot = end.slot_of(end.answer.new)
        if end.state.settings.is_deterministic or slot is None:
            return
        for each in map(self._object, found):
            places = built_in_paths.paths_in(self._builds[1], each.path) if each.bad else set()
            if left := sorted(p for p in places if not (each.compiled_by and Path(p).is_file())):
                why = (
                    f"{each.source} has the path {left[0]} compiled in, which leads out of the "
                    "mix. The fault may be in what it runs or reads there. Have the test take that "
                    "path as an argument, or test that program directly."
                )
                yield Check("loaded-mix", "failed", why)
                return
        why = "The outcome follows the objects in the mix, each linked anew at a private path."
        if read_state(slot).libraries_checked:
            why += " The loader's trace shows none of its libraries taken from elsewhere."
        yield Check("loaded-mix", "passed", why)
