"""A slot: one checkout with its build folders and install prefix, built so it can be trusted."""

import contextlib
import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from gpusleuth import process, storage
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.workspace import caches, environment, prefix, python_layer, unused_options
from gpusleuth.workspace.installing import under_test
from gpusleuth.workspace.installing.installer import Installer
from gpusleuth.workspace.installing.logins import NO_LOGINS, Logins, as_netrc
from gpusleuth.workspace.installing.packages import Packages
from gpusleuth.workspace.outdated import CMAKE_FILES, invalidate_outputs, may_cache_nvcc
from gpusleuth.workspace.overlay import NO_OVERLAY, Overlay
from gpusleuth.workspace.recipe import Recipe, Stage, is_under
from gpusleuth.workspace.redirection import Redirection
from gpusleuth.workspace.setup import OUTPUT, Setup
from gpusleuth.workspace.worktree import (
    Checkout,
    PlainFolder,
    Revision,
    Trees,
    Worktree,
    changed_between,
)


class FailedStep(Record, frozen=True):
    stage: str
    step: str
    command: str
    status: int


class Build(Record, frozen=True):
    """`clean` means that no output of an earlier build was there when this one started."""

    seconds: float
    clean: bool
    failed: FailedStep | None = None


class SlotState(msgspec.Struct):
    """Saved before and after each step, so that a killed build is never taken for a whole one."""

    #: The run that used the slot last.
    owner: str = ""
    #: What was built whole, and what of that the build commands saw.
    setup: Setup | None = None
    build_key: str = ""
    trees: Trees = {}
    current_stages: list[str] = []
    installed: prefix.Stamps = {}
    #: The shared libraries that were built, and whether a test was seen not to load other copies.
    libraries: dict[str, str] = {}
    libraries_checked: bool = False
    #: Whether the last build, and so its test runs, did without compiler caches.
    fresh: bool = False
    env: dict[str, str] = {}
    #: What its environment under test holds, and the variables that enter it.
    packages: Packages | None = None
    entered: dict[str, str] = {}
    build_may_use_packages: bool = False
    #: Among the builds of its run on this machine.
    build_number: int = 0
    python: dict[str, str] | None = None
    #: By stage.
    unused_options: dict[str, list[str]] = {}


#: Called as `process.run_shell` is.
Runner = Callable[..., process.Exit]


class Slot:
    """`folder` is ours. So is the checkout, unless the user's own is passed in."""

    def __init__(
        self,
        folder: Path,
        origin: Repository,
        recipe: Recipe,
        checkout: Checkout | None = None,
        users_checkout: Path | None = None,
    ) -> None:
        """`users_checkout` is for a worker, where `origin` is a mirror of it."""
        self.folder = folder
        self.recipe = recipe
        self.checkout = checkout or Worktree(folder / "src", origin, recipe.sparse)
        self.root = self.checkout.root
        #: Where the build leaves its files.
        self.output = folder / OUTPUT if isinstance(checkout, PlainFolder) else self.root
        self.prefix = folder / "prefix"
        self.state = read_state(folder)
        steps = [step for s in recipe.stages for step in (s.configure, s.build) if step]
        self.redirection = Redirection(folder, self.root, users_checkout or origin.root, steps)
        self.python = python_layer.PythonLayer(folder)

    def environment(self) -> dict[str, str]:
        env = environment.for_commands(self.recipe, self.root, self.prefix) | self.state.env
        env |= self.state.entered
        env |= self.redirection.search_paths(os.environ | env)
        if self.state.python is not None:
            env |= self.python.entered(os.environ | env, self.state.python)
        return env | caches.BYPASS if self.state.fresh else env

    def holds(self, owner: str, setup: Setup) -> bool:
        return (self.state.owner, self.state.setup) == (owner, setup)

    def built_files(self, *patterns: str) -> list[Path]:
        if isinstance(self.checkout, PlainFolder):
            return [file for pattern in patterns for file in sorted(self.output.rglob(pattern))]
        untracked = Repository(self.root).paths("ls-files", "-z", "--others", *patterns)
        return [self.root / name for name in untracked]

    def build(
        self,
        setup: Setup,
        *,
        log: Path,
        overlay: Overlay = NO_OVERLAY,
        clean: bool = False,
        fresh: bool = False,
        stages: Collection[str] | None = None,
        stop: threading.Event | None = None,
        runner: Runner = process.run_shell,
        logins: Logins = NO_LOGINS,
    ) -> Build:
        """Check out and build. `stages` names those to rebuild, in place of the touched ones."""
        started = time.monotonic()
        build_key = repr((self.recipe.build_key(), setup.revision, setup.packages, setup.env))
        held, self.state.setup = self.state.setup, None
        if held not in (None, setup) and self.state.build_key == build_key and not (clean or fresh):
            self.state.setup = setup
            self._save()
            return Build(time.monotonic() - started, clean=setup.revision is None)
        self._save()
        clean = self.checkout.is_private and (clean or fresh or not self.state.trees)
        # With no sources of its own to move on, a build always starts from nothing.
        clean = clean or setup.revision is None
        if clean:
            self._wipe()
        if setup.revision:
            self._move_to(setup.revision, overlay, stages, log)
        self.state.fresh, self.state.env = fresh, setup.env
        if setup.packages:
            self._install(setup.packages, Installer(self.folder, log, logins, stop))
        self._prepare_environment(log)
        # A build from source takes its own requirements from the index.
        is_from_source = setup.packages is not None and setup.packages.from_source
        with self.python_guarded(), as_netrc(logins if is_from_source else NO_LOGINS) as netrc:
            failed = self._run_stages(log, functools.partial(runner, stop=stop), netrc)
        if failed is None:
            self.state.setup, self.state.build_key = setup, build_key
            self._save()
        return Build(time.monotonic() - started, clean, failed)

    def claim(self, owner: str) -> None:
        """A new owner builds on what is here, but takes none of it to be up to date."""
        if self.state.owner != owner:
            self.state.owner, self.state.setup, self.state.current_stages = owner, None, []
            self._save()

    def note_libraries(self, libraries: dict[str, str], *, checked: bool = False) -> None:
        self.state.libraries, self.state.libraries_checked = libraries, checked
        self._save()

    def note_use_of_packages(self, by_build: bool) -> None:
        self.state.build_may_use_packages = by_build
        self._save()

    def note_build_number(self, number: int) -> None:
        self.state.build_number = number

    @contextlib.contextmanager
    def python_guarded(self) -> Iterator[None]:
        """Around commands that might install into the user's Python."""
        started = time.time()
        try:
            yield
        finally:
            if self.state.python is not None:
                env, places = os.environ | self.environment(), self.redirection.places
                self.python.stop_if_bypassed(env, self._commands(), places, started)

    def _commands(self) -> list[str]:
        steps = [step for s in self.recipe.stages for step in (s.configure, s.build, s.install)]
        return list(filter(None, [*steps, self.recipe.test.command]))

    def _wipe(self) -> None:
        self.state = SlotState(self.state.owner, build_number=self.state.build_number)
        self._save()
        if isinstance(self.checkout, Worktree):
            self.checkout.clean()
        # A build folder may also lie beside the checkout, as `../build`.
        for entry in set(self.folder.iterdir()) - {self.root, self.folder / _STATE_FILE}:
            storage.remove(entry)
        if isinstance(self.checkout, PlainFolder):
            self.output.mkdir()

    def _move_to(
        self, revision: Revision, overlay: Overlay, stages: Collection[str] | None, log: Path
    ) -> None:
        before, after = self.state.trees, self.checkout.check_out(revision, overlay)
        changed = changed_between(self.root, before, after) if before else []
        outdated = self.recipe.stages_touched_by(changed) if stages is None else stages
        self.state.current_stages = [s for s in self.state.current_stages if s not in outdated]
        if changed:
            current = self.state.current_stages
            for note in invalidate_outputs(self.checkout, self.recipe, current, changed):
                _append(log, note)
        if self.checkout.is_private and any(is_under(path, CMAKE_FILES) for path in changed):
            # These stages get a new cache, and so a new warning.
            kept = self.state.unused_options.items()
            self.state.unused_options = {s: o for s, o in kept if s in self.state.current_stages}
        caches.drop_outdated_bytecode(self.root / path for path in changed)
        self.state.trees = after
        self._save()

    def _install(self, packages: Packages, installer: Installer) -> None:
        """Raises `NotInstallable`. Commits that are built into an environment share it."""
        self.state.entered = {}
        if self.state.packages != packages:
            self.state.packages = None
            self._save()
            under_test.make(installer, packages, " ".join(self._commands()))
            self.state.packages = packages
        env = os.environ | self.environment()
        self.state.entered = under_test.entered(self.folder / under_test.FOLDER, env)

    def _prepare_environment(self, log: Path) -> None:
        caches.empty(caches.beside(self.prefix), fresh=self.state.fresh)
        for name in sorted(caches.VARIABLES.keys() & self.recipe.env.keys()):
            _append(log, f"the recipe sets {name}, so that cache is not emptied for this build")
        self.state.python = None
        env = os.environ | self.environment()
        # A build folder of the user's must not come to name a Python that we will delete.
        may_install = python_layer.may_install(self.output, self._commands())
        has_own_python = under_test.has_python(self.folder / under_test.FOLDER)
        is_wanted = env.get(python_layer.SWITCH) != "0" and not has_own_python
        if is_wanted and (self.checkout.is_private or may_install):
            places, has_commit = self.redirection.places, not isinstance(self.checkout, PlainFolder)
            self.state.python = self.python.prepare(env, places, has_commit=has_commit)
        script = environment.entry_script(self.recipe, self.root, self.prefix, self.environment())
        storage.write_whole(self.folder / environment.ENTRY_FILE, os.fsencode(script))

    def _run_stages(self, log: Path, runner: Runner, added: dict[str, str]) -> FailedStep | None:
        prefix.empty(self.prefix)
        env = self.environment() | added
        if self.checkout.is_private:
            env = environment.for_ccache() | env
        for stage in self.recipe.stages:
            if failed := self._run_stage(stage, env, log, runner):
                return failed
        return None

    def _run_stage(
        self, stage: Stage, env: dict[str, str], log: Path, runner: Runner
    ) -> FailedStep | None:
        def run(step: str, command: str | None, env: dict[str, str]) -> FailedStep | None:
            if command is None:
                return None
            _append(log, f"{stage.name}: {step}")
            start = log.stat().st_size
            redirected = self.redirection.command(command, is_build=True)
            ended = runner(redirected, log=log, cwd=self.root, env=env)
            if unused := unused_options.named_in(log, start):
                known = self.state.unused_options.get(stage.name, [])
                self.state.unused_options[stage.name] = sorted({*known, *unused})
                self._save()
            return None if ended.ok else FailedStep(stage.name, step, command, ended.status)

        if stage.name not in self.state.current_stages:
            is_warm = stage.build_dir is not None and (self.output / stage.build_dir).exists()
            borrowed = is_warm and not self.checkout.is_private and stage.install is None
            # The user's own warm folder keeps its configuration, unless the prefix must be ours.
            configure = None if borrowed else stage.configure
            if failed := run("configure", configure, env):
                return failed
            bypass = caches.BYPASS if may_cache_nvcc(self.root) else {}
            if failed := run("build", stage.build, env | bypass):
                return failed
            self.state.current_stages.append(stage.name)
            self._save()
        if stage.install is None:
            return None
        fenced = env | prefix.fence(self.folder / "outside-prefix", {self.folder, self.root})
        failed = run("install", stage.install, fenced)
        self.state.installed |= prefix.date_by_content(self.prefix, self.state.installed)
        self._save()
        return failed

    def _save(self) -> None:
        storage.write_whole(self.folder / _STATE_FILE, msgspec.json.encode(self.state))


_STATE_FILE = "state.json"


def read_state(folder: Path) -> SlotState:
    try:
        return msgspec.json.decode((folder / _STATE_FILE).read_bytes(), type=SlotState)
    except (FileNotFoundError, msgspec.DecodeError):
        return SlotState()


def slots_folder(owner: Path, recipe: Recipe) -> Path:
    """Runs whose recipes build alike share the slots in here."""
    return storage.space_for(owner) / "builds" / recipe.build_key()


def lock_for(folder: Path) -> FileLock:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{folder}.lock", thread_local=False)


@contextlib.contextmanager
def lease(parent: Path, spare: Collection[str] = ()) -> Iterator[Path]:
    """The folder of a slot that is not in use, and that none of the owners in `spare` used last.

    One with a build in it comes first.
    """
    used = sorted(path for path in parent.glob("*") if path.name.isdigit())
    for folder in itertools.chain(used, (parent / str(n) for n in itertools.count(1))):
        try:
            held = lock_for(folder).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            if read_state(folder).owner not in spare:
                yield folder
                return


@contextlib.contextmanager
def lease_unused(parent: Path) -> Iterator[Path]:
    """The folder of a slot at a path that no build has had: some caches go by path alone."""
    for number in itertools.count(time.time_ns() // 1000):
        folder = parent / str(number)
        lock = lock_for(folder)
        try:
            Path(lock.lock_file).touch(exist_ok=False)
        except FileExistsError:
            continue
        with lock:
            yield folder
        return


def _append(log: Path, note: str) -> None:
    with log.open("a", encoding="utf-8") as file:
        file.write(f"== gpusleuth: {note}\n")
