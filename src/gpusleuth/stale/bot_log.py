"""Hold a bot's build log against the local graph: what should it have regenerated?"""

import os
import re
from collections import Counter
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.formats.colour import strip_colour
from gpusleuth.formats.paths import is_under, name_of, read_bytes
from gpusleuth.git import Repository
from gpusleuth.stale.checks import undeclared
from gpusleuth.stale.checks.survey import Survey
from gpusleuth.stale.commands.reads import Read
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

#: Ninja's `[3/70]`, a bot's `[67/2/1]` and Make's `[ 40%]`, after whatever stamp the CI adds.
_PROGRESS = re.compile(r"\[ *\d++(?:(?>(?:/\d++)+)[^\]\n]{0,40}|%[^\]\n]{0,40})\] *+(.*)")
_NOTHING_TO_DO = re.compile(
    r"ninja: no work to do|make(\[\d+\])?: (Nothing to be done|.* up to date)"
)
_ECHOED_OUTPUT = re.compile(r"(?:\s-o\s?|\s>\s?|--out(?:put)?[= ])\s*+(\S++)")
_STOPPED = re.compile(r"ninja: build stopped|make(\[\d+\])?: \*\*\*|FAILED: ")
_ANNOUNCEMENT = re.compile(r"(?:Generating|Building) (.*?)(?:\.\.\.)?")


class _Log:
    def __init__(self, path: str) -> None:
        if not os.path.isfile(path):
            raise InputError(f"{path} is not a file.", "Pass --log the bot's build log.")
        text = strip_colour(read_bytes(path)).decode("utf-8-sig", "replace")
        lines = text.splitlines()
        said = [match[1].strip() for match in map(_PROGRESS.search, lines) if match]
        echoed = [name for line in lines for name in set(_ECHOED_OUTPUT.findall(line))]
        if not said and not echoed and not _NOTHING_TO_DO.search(text):
            raise InputError(
                f"{path} has no progress line of Ninja or Make.",
                "Pass the log of the build step, as plain UTF-8 text.",
            )
        self._lines = {line.strip() for line in lines}
        self._said = Counter(said)
        announced = [m[1] for m in map(_ANNOUNCEMENT.fullmatch, said) if m]
        names = [name for listing in announced for name in listing.split(", ")]
        self._named = Counter(name_of(name.strip("\"'")) for name in names + echoed)
        self.stopped_early = bool(_STOPPED.search(text))

    def times_shown(self, step: Step) -> int:
        assert step.recipe
        if step.recipe.description and self._said[step.recipe.description]:
            return self._said[step.recipe.description]
        if step.recipe.command in self._lines or step.recipe.command in self._said:
            return 1
        return max(self._named[name_of(output)] for output in step.outputs)

    def names_another(self, step: Step, namesakes: list[Step]) -> bool:
        """Whether the steps of one name can be told apart, and only others are shown."""
        own = _description(step)
        others = {_description(other) for other in namesakes} - {own}
        return not self._said[own] and any(self._said[other] for other in others)


def _description(step: Step) -> str:
    return step.recipe.description if step.recipe else ""


def changed_files(folder: BuildFolder, revision: str, repo: str | Path | None) -> set[str]:
    """The files that a commit, or a range `A..B`, changed."""
    repository = Repository.around(repo or folder.source_dir)
    if not is_under(os.path.realpath(folder.source_dir), str(repository.root)):
        raise InputError(
            f"{folder.root} builds {folder.source_dir}, which is not in {repository.root}.",
            "Leave out --repo, or pass the checkout that this folder builds.",
        )
    older, dots, newer = revision.replace("...", "..").rpartition("..")
    tip = repository.commit(repository.resolve(newer or "HEAD"))
    if dots:
        names = repository.changed_paths(repository.resolve(older or "HEAD"), tip.sha)
    elif tip.parents:
        names = repository.changed_paths(tip.parents[0], tip.sha)
    elif repository.is_shallow():
        raise repository.unknown_revision(f"{revision}^")
    else:
        names = repository.paths("ls-tree", "-r", "-z", "--name-only", tip.sha)
    return {folder.spelled(f"{repository.root}/{name}") for name in names}


def compare(folder: BuildFolder, log_path: str, changed: set[str], revision: str) -> Survey:
    log = _Log(log_path)
    namesakes: dict[str, list[Step]] = {}
    for step in folder.graph.commands:
        if not step.always and folder.reads(step).role == "generator":
            namesakes.setdefault(name_of(step.output), []).append(step)
    faults, unchecked = [], {}
    for group in namesakes.values():
        for step in group:
            shown = _is_shown(log, step, group)
            reads = [] if shown else _changed_reads(folder, step, changed)
            faults += [_fault(folder, log, step, read, revision, shown) for read in reads]
            if not shown and not reads and folder.reads(step).unknown:
                unchecked[step] = folder.reads(step).unknown
    warnings = ["The bot's build stopped early, so it may not have come to these files."]
    warnings = warnings if faults and log.stopped_early else []
    return Survey(faults, unchecked, warnings)


def _is_shown(log: _Log, step: Step, namesakes: list[Step]) -> bool | None:
    """None where the log's line may as well be that of another file of the same name."""
    times = log.times_shown(step)
    if not times or log.names_another(step, namesakes):
        return False
    alike = [other for other in namesakes if _description(other) == _description(step)]
    return True if times >= len(alike) else None


def _changed_reads(folder: BuildFolder, step: Step, changed: set[str]) -> list[Read]:
    reads = {read.path: read for read in undeclared.possible_reads(folder, step)}
    reads.update({path: Read(path, "argument") for path in folder.known_inputs(step)})
    return [reads[path] for path in sorted(changed & reads.keys())]


def _fault(
    folder: BuildFolder, log: _Log, step: Step, read: Read, revision: str, shown: bool | None
) -> Fault:
    cause = f"{folder.show(step.output)} reads {folder.show(read.path)}, which {revision} changed"
    if shown is None:
        cause += "; the log shows a file of that name rebuilt, but not which one."
    else:
        cause += ", and the log does not show it rebuilt."
    is_declared = read.path in folder.known_inputs(step)
    evidence = f"The local graph {'has' if is_declared else 'lacks'} that edge."
    is_plain = shown is False and read.certain and not log.stopped_early
    stale = True if is_plain else None
    return Fault("not-rebuilt", step, read.path, cause, stale, evidence=evidence)
