"""The releases of one package as a space."""

import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import median

import msgspec
from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.records import Record
from gpusleuth.search.answers import Answer
from gpusleuth.search.evidence.observations import values_of
from gpusleuth.search.points import Line, Point
from gpusleuth.search.verdicts.metric import Recovery
from gpusleuth.spaces.base import SearchEnd, Space
from gpusleuth.spaces.explanation import Attachment, Explanation, Link
from gpusleuth.spaces.packages import installed, to_commits
from gpusleuth.spaces.packages.releases import Span
from gpusleuth.spaces.packages.to_commits import Source
from gpusleuth.spaces.passes import survey
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.installing import downloads
from gpusleuth.workspace.installing.packages import Packages
from gpusleuth.workspace.setup import Setup

KIND = "versions"
_BESIDE = " beside the dependencies of "
_MOST_NAMED = 8


class Subject(Record, frozen=True, omit_defaults=True):
    """The `arguments` of the search."""

    span: Span
    #: All else that each environment holds.
    beside: Packages
    is_conda: bool = False
    #: As in a requirement, such as `[cuda]`.
    extras: str = ""
    #: Packages that are numbered like this one, and move with it.
    together: tuple[str, ...] = ()
    #: Whether the two ends need different dependencies.
    moves_others: bool = False
    env: dict[str, str] = {}
    source: Source | None = None
    #: Of the downloads for the bad end, as far as the index says.
    size: int = 0
    #: Whether a search of two environments led here.
    is_chained: bool = False

    @property
    def name(self) -> str:
        return self.beside.subject

    def packages_at(self, version: str) -> Packages:
        beside = self.beside
        followers = [f"{name}<={version.partition('+')[0]}" for name in self.together]
        if self.is_conda:
            return replace(beside, conda=(f"{self.name}=={version}", *followers, *beside.conda))
        wanted = (f"{self.name}{self.extras}==={version}", *followers, *beside.requirements)
        return replace(beside, requirements=wanted)

    def in_settings(self, settings: Settings) -> Settings:
        good, bad = self.span.releases[0].version, self.span.releases[-1].version
        return replace(settings, kind=KIND, old=good, new=bad, arguments=msgspec.to_builtins(self))


class VersionSpace(Space):
    noun = "release"
    where_commands_run = installed.WHERE_COMMANDS_RUN
    may_hold_device_code = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.subject = msgspec.convert(settings.arguments, Subject)

    def line(self, *, whole: bool) -> Line:
        return self._line

    def setup(self, point: Point) -> Setup:
        version, _, other = point.id.partition(_BESIDE)
        packages = self.subject.packages_at(other or version)
        if other:
            packages = replace(packages, overrides=(f"{self.subject.name}==={version}",))
        return Setup(values={"flags": ()}, env=self.subject.env, packages=packages)

    def points_to_compare(self, answer: Answer) -> Sequence[Point]:
        points = [Point(latest)] if (latest := self.subject.span.latest) else []
        return [*points, _crossed(answer)] if self.subject.moves_others else points

    def explain(self, end: SearchEnd) -> Explanation:
        if end.conclusion.status != "found":
            return Explanation(warnings=tuple(self._on_gaps(end.answer)))
        name, before, after = self.subject.name, end.answer.old[0].id, end.answer.new.id
        untried = tuple(self._gaps(end.answer))
        link = Link("version", name, before, after, end.conclusion.confidence, untried=untried)
        pins = "\n".join(map("==".join, installed.at(end, end.answer.new).versions.items()))
        attachments = (Attachment(f"The environment in which {name} {after} fails", pins),) * bool(
            pins
        )
        return Explanation(
            chain=(replace(link, note=" ".join(self._notes(end)), attachments=attachments),),
            warnings=(
                *self._on_gaps(end.answer),
                *self._on_moved(end),
                *installed.on_programs(end, self.label),
            ),
            next_steps=tuple(self._advice(end)),
        )

    def next_searches(self, end: SearchEnd) -> Sequence[Settings]:
        good, bad = end.answer.old[0], end.answer.new
        passes = survey.after_release(self.settings, self.setup(bad), end.slot_of(good))
        return [*self._to_commits(end), *passes]

    def _to_commits(self, end: SearchEnd) -> Sequence[Settings]:
        subject = self.subject
        if subject.source is None or self._blames_dependencies(end):
            return ()
        if subject.span.is_backward:
            raise InputError(
                f"The bad release of {subject.name} is the older one, so no commit broke it.",
                "`gpusleuth bisect --find-fix` finds the commit that fixed it.",
            )
        first_bad = self.setup(end.answer.new)
        return [to_commits.settings_for(self.settings, subject.source, first_bad, end)]

    def next_steps(self, status: str) -> Iterator[str]:
        if status in ("good-fails", "bad-passes") and not self.subject.is_chained:
            yield (
                f"Only {self.subject.name} and what it needs were installed. Add other packages "
                "with --with, or compare whole environments with `gpusleuth bisect envs GOOD BAD`."
            )
        held = [pin.replace("==", " ") for pin in self.subject.beside.preferred]
        if status == "good-fails" and held and not self.subject.is_chained:
            yield (
                "The good release got only the dependencies that it asks for, at the bad one's "
                f"versions, so the cause may be among these: {installed.listed(held)}. To add one "
                "or to try its old version, give --with NAME==VERSION."
            )
        if status == "unbuildable":
            yield "Read that step's log, then choose another release or change --with or --build."

    def risks(self) -> Iterator[str]:
        yield installed.RUNS_THEIR_CODE

    def warnings(self) -> Iterator[str]:
        subject = self.subject
        yield from installed.on_shadowing([subject.name], Path(self.settings.working_folder or "."))
        if subject.span.is_backward:
            yield (
                f"The good release of {subject.name} is the newer one, so the search goes back in "
                "time, to the last bad release before the fix."
            )
        if gaps := self._gaps(Answer(self.new, (self.old,))):
            yield f"These releases of {subject.name} cannot be tried: {_with_reasons(gaps)}."

    def bytes_per_slot(self) -> int:
        return installed.UNPACKED * self.subject.size

    def download_bytes(self) -> int:
        return downloads.limit_bytes()

    @cached_property
    def _line(self) -> Line:
        return Line([Point(r.version) for r in self.subject.span.releases if not r.obstacle])

    def _gaps(self, answer: Answer) -> dict[str, str]:
        releases = self.subject.span.releases
        place = [release.version for release in releases].index
        inside = releases[place(answer.old[0].id) : place(answer.new.id)]
        return {release.version: release.obstacle for release in inside if release.obstacle}

    def _on_gaps(self, answer: Answer) -> Iterator[str]:
        if gaps := self._gaps(answer):
            yield (
                f"The failure may have come before {answer.new.id}, with a release of "
                f"{self.subject.name} that could not be tried: {_with_reasons(gaps)}."
            )

    def _moved(self, end: SearchEnd) -> dict[str, tuple[str | None, str | None]]:
        before, after = (installed.at(end, p).versions for p in (end.answer.old[0], end.answer.new))
        names = sorted({*before, *after} - {self.subject.name})
        return {n: (before.get(n), after.get(n)) for n in names if before.get(n) != after.get(n)}

    def _blames_dependencies(self, end: SearchEnd) -> bool:
        return end.conclusion.compared.get(_crossed(end.answer)) == "new"

    def _on_moved(self, end: SearchEnd) -> Iterator[str]:
        if not (moved := self._moved(end)):
            return
        name, before = self.subject.name, end.answer.old[0].id
        listed = installed.listed([installed.change(other, *pair) for other, pair in moved.items()])
        verdicts = {
            "new": f"{name} {before} fails beside them too, so the cause is among them.",
            "old": f"{name} {before} passes beside them, so they alone are not the cause.",
        }
        behaviour = end.conclusion.compared.get(_crossed(end.answer), "neither")
        verdict = verdicts.get(behaviour, "The cause may be among them.")
        yield f"With {name} {end.answer.new.id}, these moved too: {listed}. {verdict}"

    def _latest_measured(self, end: SearchEnd) -> Recovery | None:
        latest = self.subject.span.latest
        values = values_of(end.state.runs_at(Point(latest))) if latest else []
        return Recovery(median(values), len(values), end.shift) if values and end.shift else None

    def _notes(self, end: SearchEnd) -> Iterator[str]:
        span = self.subject.span
        if any(r.yanked and r.version == end.answer.new.id for r in span.releases):
            yield f"{end.answer.new.id} was yanked."
        if self._blames_dependencies(end):
            yield f"The cause is in what it brought: {', '.join(self._moved(end))}."
        if not span.latest and not span.is_backward:
            yield f"No release after {self.new.id} can be installed, so no fix was found."
        if measured := self._latest_measured(end):
            yield measured.describe(f"The latest release, {span.latest},")
        elif span.latest:
            yield {
                "old": f"Already fixed in the latest release, {span.latest}.",
                "new": f"The latest release, {span.latest}, still fails.",
                "neither": f"The latest release, {span.latest}, gave no verdict.",
            }[end.conclusion.compared.get(Point(span.latest), "neither")]

    def _advice(self, end: SearchEnd) -> Iterator[str]:
        subject, before, after = self.subject, end.answer.old[0].id, end.answer.new.id
        latest = subject.span.latest
        is_like_good = latest and end.conclusion.compared.get(Point(latest)) == "old"
        measured = self._latest_measured(end)
        if is_like_good and measured and not measured.is_whole:
            yield (
                f"Pin {subject.name}=={before} to undo all of the change. The latest release, "
                f"{latest}, undid only part of it in these runs."
            )
        elif is_like_good:
            yield f"Upgrade {subject.name}: it is already fixed in the latest release, {latest}."
        else:
            yield f"Until it is fixed, pin {subject.name}=={before}."
        if self._blames_dependencies(end):
            for other, (old, new) in list(self._moved(end).items())[:_MOST_NAMED]:
                if old and new:
                    command = f"gpusleuth bisect versions {other} --good {old} --bad {new}"
                    yield f"To find the release of {other}, run `{command}` with a test of its own."
        elif subject.source is None and not subject.span.is_backward:
            words = list(self.settings.words)
            if not subject.is_chained:
                words[words.index("--good") + 1], words[words.index("--bad") + 1] = before, after
            command = shlex.join(["gpusleuth", "bisect", *words, *end.option_words])
            yield (
                f"To go on to the commit, clone the source of {subject.name} into DIR: "
                f"`{command} --source DIR`"
            )


def _crossed(answer: Answer) -> Point:
    """The last good release, with all else as it was for the first bad one."""
    return Point(f"{answer.old[0].id}{_BESIDE}{answer.new.id}")


def _with_reasons(gaps: dict[str, str]) -> str:
    parts = []
    for reason in dict.fromkeys(gaps.values()):
        versions = [version for version, its in gaps.items() if its == reason]
        if len(versions) > _MOST_NAMED:
            versions[2:-2] = [f"{len(versions) - 4} more"]
        parts.append(f"{', '.join(versions)} ({reason})")
    return "; ".join(parts)
