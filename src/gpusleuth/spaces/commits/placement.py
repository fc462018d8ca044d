"""Put a commit of a dependency, or one that no history has, into the project's checkout."""

import contextlib
import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.execute import shipping
from gpusleuth.execute.scheduling import Steps
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.search.points import Point
from gpusleuth.spaces.base import Notify, Space
from gpusleuth.spaces.commits.graph import revision_of
from gpusleuth.spaces.commits.moved_pins import MovedPin, rewritten
from gpusleuth.workspace import drafts, reverting
from gpusleuth.workspace.drafts import Files
from gpusleuth.workspace.reverting import File
from gpusleuth.workspace.setup import Setup
from gpusleuth.workspace.submodules import Module, modules_of


class Bump(Record, frozen=True):
    """The commit `after`, of the repository `caller`, moves a dependency from `old` to `new`."""

    caller: str
    before: str
    after: str
    name: str
    #: A clone of the dependency.
    clone: str
    old: str
    new: str
    #: Either the caller has these, or it holds the dependency's files in the folder `subtree`.
    pins: tuple[MovedPin, ...] = ()
    subtree: str | None = None
    #: Whether the caller is taken as it was before the bump.
    uses_old_caller: bool = False


class Placement(Record, frozen=True):
    """`top` is the culprit in the checkout. Each of the `bumps` leads into the next repository."""

    top: Point
    bumps: tuple[Bump, ...] = ()

    def with_old_caller(self) -> "Placement":
        innermost = replace(self.bumps[-1], uses_old_caller=True)
        return replace(self, bumps=(*self.bumps[:-1], innermost))


class PlacedSpace(Space):
    """A search whose points are commits of the placement's innermost repository."""

    has_checkout = True
    placement: Placement
    #: Whether its points are commits that it makes.
    drafts_points = False

    @cached_property
    def origin(self) -> Repository:
        return Repository(Path(self.settings.repository))

    @cached_property
    def store(self) -> Repository:
        clones = [Repository(Path(bump.clone)) for bump in self.placement.bumps]
        return drafts.open_store(self.origin, *(m.source for m in self._modules[1:]), *clones)

    def drafted(self, commit: str, placement: Placement) -> str:
        """A commit of the outermost caller that leads to this one."""
        for bump in reversed(placement.bumps):
            caller = bump.before if bump.uses_old_caller else bump.after
            files = _repinned(bump, commit) if bump.pins else _imported(self.store, bump, commit)
            commit = drafts.commit_with(self.store, caller, files) if files else caller
        return commit

    def placed(self, commit: str, placement: Placement) -> Setup:
        top = placement.top
        revision = replace(revision_of(top), drafted=((top.path, self.drafted(commit, placement)),))
        # The build must be able to check out a commit that only our store has.
        lent = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(self.store.root / "objects")}
        return Setup(revision, env=lent if self._pins_drafts else {})

    @property
    def _pins_drafts(self) -> bool:
        """The innermost pin names a real commit, unless that commit itself is taken apart."""
        bumps = self.placement.bumps
        return any(bump.pins for bump in (bumps if self.drafts_points else bumps[:-1]))

    def mirror(self) -> str:
        return shipping.mirror_name(self.origin)

    def ship(self, point: Point) -> Steps:
        pinned = [Module("", self.origin, pin.commit) for pin in self.settings.overlay.pins]
        modules = [*self._modules, *pinned]
        for revision in filter(None, (setup.revision for setup in self.setups(point))):
            modules += modules_of(self.origin, revision.commit, dict(revision.submodules))[1:]
            modules += [Module(path, self.store, commit) for path, commit in revision.drafted]
        yield from shipping.send(self.origin, modules)

    @contextlib.contextmanager
    def in_use(self, notify: Notify) -> Iterator[None]:
        try:
            yield
        finally:
            self.recover(notify)

    def recover(self, notify: Notify) -> None:
        """A build that checked one of our commits out in a clone must not leave it broken."""
        for bump in self.placement.bumps:
            if bump.pins and Path(bump.clone).is_dir():
                _complete(Repository(Path(bump.clone)), self.store)

    @cached_property
    def _modules(self) -> Sequence[Module]:
        top = self.placement.top
        return modules_of(self.origin, top.id, dict(top.inside), self.settings.recipe.sparse)


def _repinned(bump: Bump, commit: str) -> Files:
    caller, is_old = Repository(Path(bump.caller)), bump.uses_old_caller
    at, files = bump.before if is_old else bump.after, dict[str, File]()
    for pin in bump.pins if is_old or commit != bump.new else ():
        path, line, name = (
            (pin.old_path, pin.old_line, pin.old) if is_old else (pin.path, pin.line, pin.new)
        )
        mode, blob = files.get(path) or drafts.files_in(caller, at, path)[path]
        content = blob if isinstance(blob, bytes) else caller.read_file(at, path) or b""
        files[path] = File(mode, rewritten(content, line, name, commit))
    return files


def _imported(store: Repository, bump: Bump, commit: str) -> Files:
    """The caller's own changes in that folder stay."""
    caller, held = (bump.before, bump.old) if bump.uses_old_caller else (bump.after, bump.new)
    there = drafts.files_in(store, caller, bump.subtree or ".")
    files: dict[str, File | None] = {}
    for path, change in reverting.changes_between(store, held, commit, "--no-renames").items():
        path = posixpath.join(bump.subtree or "", path)
        if there.get(path) == change.before:
            files[path] = change.after
        else:
            files[path] = reverting.merge(store, there.get(path), change.before, change.after)[0]
    return files


def _complete(clone: Repository, store: Repository) -> None:
    log = clone.git_path("logs/HEAD")
    visited = [line.split()[1] for line in log.read_bytes().splitlines()] if log.exists() else []
    for commit in {*map(bytes.decode, visited[-500:]), clone.git_path("HEAD").read_text().strip()}:
        is_ours = (store.root / "objects" / commit[:2] / commit[2:]).is_file()
        if is_ours and not clone.has_commit(commit):
            wanted = f"{commit}\n^{commit}^\n".encode()
            pack = store.run("pack-objects", "-q", "--revs", "--stdout", stdin=wanted).stdout
            clone.run("unpack-objects", "-q", stdin=pack)
