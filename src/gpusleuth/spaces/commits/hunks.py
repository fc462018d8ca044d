"""The hunks of a culprit as a set: which of them does the failure need?"""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpusleuth.formats.file_kinds import is_document
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.review.change.lexing import CPP_HEADERS
from gpusleuth.search.points import Line, Point
from gpusleuth.search.space import Clues
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.commits.changes import SUBMODULE_MODE, Change, Hunk
from gpusleuth.spaces.commits.culprit import CulpritCommit
from gpusleuth.spaces.commits.placement import PlacedSpace, Placement
from gpusleuth.spaces.commits.source_text import IDENTIFIER
from gpusleuth.spaces.explanation import Cause, Explanation, Link
from gpusleuth.spaces.sets import SetSpace
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace import drafts
from gpusleuth.workspace.setup import Setup

KIND = "hunks"

_WEIGHT_OF_INERT = 0.01
_WEIGHT_OF_LIKELIEST = 4.0


class Arguments(Record, frozen=True):
    placement: Placement
    repository: str
    #: The path of the submodule or dependency.
    prefix: str
    before: str
    after: str
    #: Names of hunks, as the ranking has them.
    likeliest: tuple[str, ...]
    #: In a second try: the hunks that the first could not test apart.
    first: tuple[str, ...] = ()
    #: In a third: those that the second could not either. The first of them stands for all.
    joined: tuple[str, ...] = ()


def arguments_for(culprit: CulpritCommit, placement: Placement, end: SearchEnd) -> Arguments:
    ranked = tuple(f"{cause.path}:{cause.line}" for cause in culprit.likely_cause(end.kernels))
    change = culprit.change
    root = str(change.repository.root)
    return Arguments(placement, root, culprit.point.path, change.before, change.after, ranked)


class HunkSpace(SetSpace, PlacedSpace):
    drafts_points = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._arguments = given = msgspec.convert(settings.arguments, Arguments)
        self.placement = given.placement
        self._change = Change(Repository(Path(given.repository)), given.before, given.after)
        self._setups: dict[tuple[str, ...], Setup] = {}

    @cached_property
    def items(self) -> Sequence[str]:
        given = self._arguments
        names = dict.fromkeys([*given.joined, *given.first, *self._hunks])
        return [name for name in names if name not in given.joined[1:]]

    def label(self, point: Point) -> str:
        return {"good": "no hunk", "bad": "all hunks"}.get(point.id, point.id)

    def setup_with(self, chosen: Sequence[str]) -> Setup:
        if (key := tuple(chosen)) not in self._setups:
            self._setups[key] = self._setup_without(self._hunks.keys() - self._with_joined(key))
        return self._setups[key]

    def weights(self, line: Line, clues: Clues) -> Sequence[float] | None:
        if line is not self.line(whole=True):
            return None
        return [self._weight(name) for name in self.items]

    def explain_items(self, found: Sequence[str], end: SearchEnd) -> Explanation:
        effect = "fix the failure" if self.settings.find_fix else "show the failure"
        found, needed = self._with_joined(found), self._with_joined(self.items_of(end.answer))
        why = f"by experiment: this hunk is enough to {effect}"
        if self._arguments.joined and self._arguments.joined[0] in needed:
            why = f"by experiment: these {len(needed)} hunks {effect}, and give no verdict apart"
        elif len(needed) > 1:
            why = f"by experiment: it takes these {len(needed)} hunks together to {effect}"
        elif end.answer.skipped:
            why = f"by experiment: it takes this hunk, and perhaps others, to {effect}"
        links, causes = [], []
        for name in sorted(found, key=lambda name: (name not in needed, -self._weight(name))):
            hunk = self._hunks[name]
            path, line = posixpath.join(self._arguments.prefix, hunk.path), hunk.lines[0]
            links.append(Link("hunk", f"{path}:{line}", None, None, end.conclusion.confidence))
            reason = why if name in needed else "by experiment: it must be taken back as well"
            causes.append(Cause(path, line, reason, hunk.text))
        return Explanation(chain=tuple(links), likely_cause=tuple(causes))

    def search_again(self, end: SearchEnd) -> Settings | None:
        """Between hunks that build only together, the guilty one may well build by itself."""
        passing = set(self.chosen_at(end.answer.old[0]))
        hidden = [name for name in self.chosen_at(end.answer.new) if name not in passing]
        if self._arguments.joined or len(hidden) < 2:
            return None
        # The first and the last are the ones that broke the build and fixed it.
        first = [*sorted(hidden[1:-1], key=lambda name: -self._weight(name)), hidden[-1], hidden[0]]
        arguments = replace(self._arguments, first=tuple(first))
        if self._arguments.first:
            arguments = replace(self._arguments, joined=tuple(hidden))
        return replace(self.settings, arguments=msgspec.to_builtins(arguments))

    @cached_property
    def _hunks(self) -> dict[str, Hunk]:
        named: dict[str, Hunk] = {}
        for hunk in in_order_of_need(self._change.hunks):
            name = f"{posixpath.join(self._arguments.prefix, hunk.path)}:{hunk.lines[0]}"
            name = name.replace(" +", "_+")
            while name in named:
                name += "'"
            named[name] = hunk
        return named

    def _with_joined(self, names: Sequence[str]) -> list[str]:
        joined = self._arguments.joined
        return [*names, *joined[1:]] if joined and joined[0] in names else list(names)

    def _weight(self, name: str) -> float:
        hunk, likeliest = self._hunks[name], self._arguments.likeliest
        if not hunk.changes_code or is_document(hunk.path):
            return _WEIGHT_OF_INERT
        return 1 + (_WEIGHT_OF_LIKELIEST / (likeliest.index(name) + 1) if name in likeliest else 0)

    def _setup_without(self, names: set[str]) -> Setup:
        files = self._change.taking_back({self._hunks[name] for name in names})
        commit = self._change.after
        if files:
            commit = drafts.commit_with(self.store, commit, files)
        setup = self.placed(commit, self.placement)
        if setup.revision is None or self.placement.bumps:
            return setup
        held_back = (
            (posixpath.join(self._arguments.prefix, path), str(file.blob))
            for path, file in files.items()
            if file and file.mode == SUBMODULE_MODE
        )
        submodules = (*setup.revision.submodules, *held_back)
        return replace(setup, revision=replace(setup.revision, submodules=submodules))


def in_order_of_need(hunks: Sequence[Hunk]) -> list[Hunk]:
    """So that most runs from the start build: what is needed comes before what needs it.

    Hunks that share a name which the commit brings in or takes away stand side by side.
    """
    texts = {hunk.path: hunk for hunk in hunks}.values()
    before = {n for hunk in texts for n in IDENTIFIER.findall("\n".join(hunk.before.code))}
    after = {n for hunk in texts for n in IDENTIFIER.findall("\n".join(hunk.after.code))}
    come_or_gone = before ^ after
    names = {h: come_or_gone & {*IDENTIFIER.findall("\n".join(h.removed + h.added))} for h in hunks}
    sharing: dict[str, list[Hunk]] = defaultdict(list)
    for hunk in hunks:
        for name in names[hunk]:
            sharing[name].append(hunk)
    ordered: dict[Hunk, None] = {}
    for hunk in sorted(hunks, key=_turn):
        group = [] if hunk in ordered else [hunk]
        for member in group:
            for name in sorted(names[member]):
                group += [other for other in sharing.pop(name, ()) if other not in group]
        ordered |= dict.fromkeys(sorted(group, key=_turn))
    return list(ordered)


def _turn(hunk: Hunk) -> tuple[int, bool, str, int]:
    is_new, is_gone = hunk.file.old_path is None, hunk.file.deleted
    phase = 0 if is_new else 4 if is_gone else 1 if not hunk.removed else 2 if hunk.added else 3
    return phase, not hunk.path.endswith(CPP_HEADERS), hunk.path, hunk.lines[0]
