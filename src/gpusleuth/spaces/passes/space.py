"""The passes of a build as a space."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpusleuth.kernels import names
from gpusleuth.search.actions import Behaviour
from gpusleuth.search.answers import Answer, Check
from gpusleuth.search.points import Line, Point
from gpusleuth.spaces.base import SearchEnd, Space
from gpusleuth.spaces.experiments import Experiments
from gpusleuth.spaces.explanation import Attachment, Explanation, Link
from gpusleuth.spaces.passes import assemblers, bug_report, survey, switches
from gpusleuth.spaces.passes.cross_checks import CrossChecks
from gpusleuth.spaces.passes.pipeline import Pipeline, Step
from gpusleuth.spaces.passes.variants import Variant
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.setup import Setup

#: Unoptimised code meets many kernel conditions. These shares of the passes are tried instead.
_LATER_STARTS = (1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 7 / 8)
_PTXAS_LEVELS = range(4)
#: Leaks are not what is asked, and GCC's library need not come first in a link.
#: Filling all new memory shows where the source reads some that it never set.
_ASAN_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0:detect_stack_use_after_return=1"
    f":max_malloc_fill_size={1 << 28}"
}


class _CompilerSpace(Space):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.pipeline = msgspec.convert(settings.arguments, Pipeline)

    def setup_with(self, flags: Sequence[str]) -> Setup:
        base = self.pipeline.base
        return replace(base, values=base.values | {"flags": tuple(flags)})


class PassSpace(_CompilerSpace):
    noun = "limit"

    def line(self, *, whole: bool) -> Line:
        return self._line

    def describe(self, point: Point) -> str:
        return Variant.at(point).describe()

    def setup(self, point: Point) -> Setup:
        variant, pipeline = Variant.at(point), self.pipeline
        flags = [*variant.flags, *pipeline.usual_flags]
        if variant.position is not None:
            flags = pipeline.flags(variant.position, variant.back_end) + flags
        elif variant.back_end:
            flags = pipeline.flags_for_gcc(variant.back_end) + flags
        setup = self.setup_with(flags)
        if "-fsanitize=address" in flags:
            return replace(setup, test_env=setup.test_env | _ASAN_OPTIONS)
        return setup

    def next_to_compare(
        self, answer: Answer, compared: Mapping[Point, Behaviour], unbuilt: Collection[Point]
    ) -> Point | None:
        experiments = Experiments(compared, unbuilt)
        return experiments.next_for(lambda known: self._cross_checks(answer, known).findings())

    def explain(self, end: SearchEnd) -> Explanation:
        pipeline, answer = self.pipeline, end.answer
        if end.conclusion.status != "found":
            return Explanation(warnings=tuple(self._on_candidates(answer)))
        step = pipeline.step(int(answer.new.id))
        crash = bug_report.place_of_crash(step, end) if self.settings.goal == "build" else None
        findings = self._cross_checks(answer, Experiments.of(end.conclusion)).findings(crash)
        attachments = bug_report.versions_and_command(pipeline, self.settings)
        attachments.append(bug_report.limit_flags(pipeline, step))
        advice = []
        if flags := shlex.join(findings.workaround):
            attachments.append(Attachment("Flags that were seen to avoid it", flags))
            advice.append(f"To avoid it, add `{flags}`. That {findings.workaround_does}.")
        code = list(bug_report.code_around(step, end))
        if code:
            advice.append(
                "For a bug report with the IR: `gpusleuth bisect report --output bug.md`."
            )
        link = Link(
            "pass",
            step.run.name,
            str(step.number - 1),
            str(step.number),
            end.conclusion.confidence,
            unit=_unit_of(step),
            relation="exposes" if findings.doubts else "causes",
            attachments=(*attachments, *code),
        )
        warnings = [f"{step.run.name} may only expose the failure. {' '.join(findings.doubts)}"]
        return Explanation(
            chain=(link,),
            warnings=tuple(warnings) if findings.doubts else (),
            next_steps=tuple(advice),
            checks=(self._on_start(step), *findings.checks),
        )

    def searches_instead(self, status: str) -> Sequence[Settings]:
        pipeline = self.pipeline
        if status != "good-fails":
            return ()
        starts = [int(share * pipeline.length) for share in _LATER_STARTS]
        later = [start for start in starts if start > pipeline.start]
        if later and self.settings.goal == "kernel":
            return [survey.in_settings(replace(pipeline, start=later[0]), self.settings)]
        if pipeline.has_ptxas:
            return [survey.in_settings(pipeline, self.settings, survey.PTXAS_KIND)]
        return ()

    def next_steps(self, status: str) -> Iterator[str]:
        if status == "good-fails" and self.settings.goal == "kernel":
            yield "The condition holds at every limit that was tried. Choose a narrower --when."
        elif status == "good-fails":
            yield (
                "It fails with no optional pass run, so none is to blame. Look at the source, the "
                "front end and the passes that cannot be skipped, or at files without {flags}."
            )
        if status == "bad-passes":
            yield "It passes with all passes run. Check that --build has the failing build's flags."

    def warnings(self) -> Iterator[str]:
        if not self.pipeline.compilations:
            yield "A first build counts the passes, and a dry run leaves that out."
        if self.settings.goal == "metric":
            yield (
                "Half-optimised code is slow for reasons of its own, so the pass found may only be "
                "the one that makes it fast. `gpusleuth diff` compares two compilers' kernels."
            )

    def files_outside_run(self) -> Sequence[Path]:
        return [assemblers.folder_for(self.pipeline.compilations)]

    @cached_property
    def _line(self) -> Line:
        if not self.pipeline.compilations:
            return Line([Variant(0).point, Variant(None).point])
        return Line([Point(str(n)) for n in range(self.pipeline.start, self.pipeline.length + 1)])

    def _cross_checks(self, answer: Answer, experiments: Experiments) -> CrossChecks:
        return CrossChecks(self.pipeline, int(answer.new.id), self.settings.goal, experiments)

    def _on_start(self, step: Step) -> Check:
        compilation, start = step.compilation, self.pipeline.start
        where = f"{compilation.source} for {compilation.target}".removeprefix(" for ")
        why = (
            f"It is absent with {f'the first {start} passes' if start else 'no optional pass'} "
            f"run, and begins with pass {step.number} of {len(compilation.passes)} in {where}."
        )
        return Check("no-passes", "passed", why)

    def _on_candidates(self, answer: Answer) -> Iterator[str]:
        if answer.candidates:
            ends = (self.pipeline.step(int(answer.candidates[end].id)) for end in (0, -1))
            first, last = (f"{step.run.name} on {_unit_of(step) or 'the module'}" for step in ends)
            yield f"The passes in question go from {first} to {last}."


class PtxasSpace(_CompilerSpace):
    """ptxas cannot skip single passes, so its levels of optimisation are searched."""

    noun = "level"

    def line(self, *, whole: bool) -> Line:
        return Line([Point(f"-O{level}") for level in _PTXAS_LEVELS])

    def setup(self, point: Point) -> Setup:
        return self.setup_with(self._flags(point))

    def explain(self, end: SearchEnd) -> Explanation:
        if end.conclusion.status != "found":
            return Explanation()
        before, after = end.answer.old[0], end.answer.new
        flags = shlex.join(self._flags(before))
        attachments = bug_report.versions_and_command(self.pipeline, self.settings)
        attachments.append(Attachment("Flags that were seen to avoid it", flags))
        link = Link(
            "pass",
            f"ptxas {after.id}",
            before.id,
            after.id,
            end.conclusion.confidence,
            relation="exposes",
            attachments=tuple(attachments),
        )
        warning = (
            "ptxas may only expose the failure: its passes cannot be run one by one, and a race or "
            "other undefined behaviour in the kernel looks the same."
        )
        return Explanation(
            (link,), warnings=(warning,), next_steps=(f"To avoid it, add `{flags}`.",)
        )

    def next_steps(self, status: str) -> Iterator[str]:
        if status == "good-fails":
            yield "It is there with `ptxas -O0` too, so ptxas's optimiser is not to blame."

    def warnings(self) -> Iterator[str]:
        if not self.pipeline.compilations:
            yield "This compiler takes no limit on its passes, so only ptxas is searched."

    def _flags(self, point: Point) -> tuple[str, ...]:
        return switches.ptxas_level(self.pipeline, int(point.id.removeprefix("-O")))


def _unit_of(step: Step) -> str | None:
    if step.run.function is None:
        return None
    return ", ".join(names.demangle(step.run.function.split(", ")).values())
