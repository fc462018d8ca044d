"""Build a setup in a slot, and run its test there. Requests and replies can cross a network."""

import contextlib
import os
import platform
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import Timeout

from gpusleuth import process, storage
from gpusleuth.errors import CommandFailed, InputError
from gpusleuth.execute import disk, inputs, libraries, shipping, subject_use, watching
from gpusleuth.execute.scheduling import GpuRequest
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.testlog import detail, masking, read_outcome
from gpusleuth.testlog.input_files import InputFiles
from gpusleuth.testlog.outcome import Note, Outcome
from gpusleuth.workspace import slot as slots
from gpusleuth.workspace.in_place import UsersCheckout
from gpusleuth.workspace.installing import inventory, under_test
from gpusleuth.workspace.installing.installer import NotInstallable
from gpusleuth.workspace.installing.logins import NO_LOGINS, Logins
from gpusleuth.workspace.overlay import Overlay
from gpusleuth.workspace.recipe import Recipe
from gpusleuth.workspace.setup import ITEM, OUTPUT, Setup
from gpusleuth.workspace.slot import Slot
from gpusleuth.workspace.worktree import Checkout, PlainFolder

#: The name of the slot whose checkout is the user's own.
IN_PLACE = "in-place"

#: Files that a worker made, by their path on the machine that asked for them.
Files = dict[str, bytes]

_IN_OUTPUT = f"{{{OUTPUT}}}/"
_NO_NOTES: tuple[Note, ...] = ()


class Job(Record, frozen=True):
    """What all probes of a run share."""

    run: str
    #: The folder that the run belongs to: the user's checkout, where there is one.
    owner: str
    recipe: Recipe
    overlay: Overlay
    stages: tuple[str, ...] | None = None
    #: Whether probes run on another machine, and the name of its copy of the repository.
    is_remote: bool = False
    mirror: str | None = None
    #: Where the commands run, if nothing is checked out.
    working_folder: str | None = None
    may_trace: bool = True


class BuildRequest(Record, frozen=True):
    """With no `slot`, one is chosen that none of the `live_runs` owns."""

    job: Job
    setup: Setup
    slot: str | None
    clean: bool
    log: str
    live_runs: tuple[str, ...] = ()
    #: Build at a path never used before, with no cache to answer. `slot` is deleted in exchange.
    fresh: bool = False
    logins: Logins = NO_LOGINS


class BuildReply(Record, frozen=True):
    slot: str
    folder: str
    clean: bool
    seconds: float
    failure: Outcome | None = None
    files: Files = {}
    notes: tuple[Note, ...] = ()


class RunRequest(GpuRequest, frozen=True):
    job: Job
    setup: Setup
    slot: str
    command: str
    log: str
    timeout: float | None = None
    watched: tuple[str, ...] | None = None
    wants_inputs: bool = False


class RunReply(Record, frozen=True):
    """`outcome` is None when the slot no longer holds that setup."""

    outcome: Outcome | None
    files: Files = {}
    inputs: InputFiles | None = None


class FingerprintRequest(Record, frozen=True):
    job: Job
    setup: Setup
    slot: str
    looked_at: tuple[str, ...]


class ArtifactRequest(Record, frozen=True):
    job: Job
    setup: Setup
    slot: str
    folder: str


class DiscardRequest(Record, frozen=True):
    job: Job
    keep: tuple[str, ...] = ()


def build(request: BuildRequest, stop: threading.Event) -> BuildReply:
    job, files = request.job, Files()
    if request.fresh:
        chosen = _fresh_slot(job, request.setup, request.slot)
    else:
        chosen = _slot(job, request.setup, request.slot, request.live_runs)
    with chosen as slot, _writing(job, request.log, files) as log:
        log.touch()
        slot.claim(job.run)
        watcher = watching.Watcher(
            job.run,
            slot,
            request.setup,
            is_test=False,
            fresh=request.fresh,
            may_trace=job.may_trace,
        )
        try:
            built = slot.build(
                request.setup,
                log=log,
                overlay=job.overlay,
                clean=request.clean,
                fresh=request.fresh,
                stages=job.stages,
                stop=stop,
                runner=watcher.run,
                logins=request.logins,
            )
        except NotInstallable as error:
            disk.stop_if_full(log, slot.folder, on_its_word=True)
            built, notes = slots.Build(0, clean=True), _NO_NOTES
            failure: Outcome | None = _no_verdict(f"it does not install: {error.message}")
        except CommandFailed as error:
            if not slot.checkout.is_private:
                raise
            log.write_text(f"checkout error: {error.message}\n", encoding="utf-8")
            disk.stop_if_full(log, slot.root, on_its_word=True)
            built, notes = slots.Build(0, request.clean or request.fresh), _NO_NOTES
            failure = _no_verdict(_checkout_error(error))
        else:
            failure, notes = _review_build(job, slot, built, watcher, log)
            test = job.recipe.test.command or ""
            notes += subject_use.after_build(slot, request.setup, test, watcher.traces)
    return BuildReply(
        slot.folder.name, str(slot.output), built.clean, built.seconds, failure, files, notes
    )


def _review_build(
    job: Job, slot: Slot, built: slots.Build, watcher: watching.Watcher, log: Path
) -> tuple[Outcome | None, tuple[Note, ...]]:
    test = job.recipe.test
    notes, not_run = watcher.conclude()
    unused = sorted({name for names in slot.state.unused_options.values() for name in names})
    notes += tuple(Note("ignored-option", name) for name in unused)
    if not_run:
        return _no_verdict(not_run), notes
    if built.failed:
        ended = process.Exit(built.failed.status, built.seconds)
        failure = read_outcome.read_failed_build(log, ended, slot.root, test.expect)
        is_bisected = not test.command and (failure.expected or not job.recipe.artifacts)
        disk.stop_if_full(log, slot.root, on_its_word=not is_bisected)
        return failure, notes
    if test.command:
        slot.note_libraries(libraries.built_libraries(slot))
        if built.clean and watcher.traces and Note("traced") in notes:
            read = (path for seen in watcher.traces for path in (*seen.read, *seen.executed))
            inputs.note_clean_build(slot, read)
    return None, notes


def _checkout_error(error: CommandFailed) -> str:
    remedy = "Make `git checkout` of that commit work"
    if re.search("filter|smudge|lfs", error.message, re.IGNORECASE):
        remedy = (
            "Make the filter work or, if nothing reads its files, turn it off "
            "(GIT_LFS_SKIP_SMUDGE=1 for Git LFS)"
        )
    return f"could not be checked out: {' '.join(error.message.split()).rstrip('.')}. {remedy}"


def _no_verdict(why: str) -> Outcome:
    return Outcome(1, 0.0, lines=(why,), diagnostic=why, not_run=why)


def run(request: RunRequest, stop: threading.Event) -> RunReply:
    job, files = request.job, Files()
    with _slot(job, request.setup, request.slot) as slot:
        if not slot.holds(job.run, request.setup):
            return RunReply(None)
        watcher = watching.Watcher(
            job.run,
            slot,
            request.setup,
            is_test=True,
            fresh=slot.state.fresh,
            may_trace=job.may_trace,
            wants_inputs=request.wants_inputs,
        )
        with _writing(job, request.log, files) as log:
            outcome = _run_test(request, slot, watcher, log, stop)
        if request.wants_inputs and watcher.traces:
            return RunReply(outcome, files, inputs.of_test(slot, watcher.traces[0]))
    return RunReply(outcome, files)


def fingerprint(request: FingerprintRequest, stop: threading.Event) -> str | None:
    """None when the slot no longer holds that setup."""
    with _slot(request.job, request.setup, request.slot) as slot:
        is_held = slot.holds(request.job.run, request.setup)
        return inputs.fingerprint(slot, request.looked_at) if is_held else None


def copy_artifacts(request: ArtifactRequest, stop: threading.Event) -> Files | None:
    """None when the slot no longer holds that setup."""
    files = Files()
    with _slot(request.job, request.setup, request.slot) as slot:
        if not slot.holds(request.job.run, request.setup):
            return None
        for root, source in _artifacts(slot, request.setup):
            name = str(Path(request.folder, source.relative_to(root)))
            with _writing(request.job, name, files) as copy:
                shutil.copyfile(source, copy)
    return files


def _artifacts(slot: Slot, setup: Setup) -> Iterator[tuple[Path, Path]]:
    """Each file, after the folder that it is named from. By default, a package's device code."""
    for pattern in slot.recipe.artifacts:
        root = slot.output if pattern.startswith(_IN_OUTPUT) else slot.root
        for source in filter(Path.is_file, root.glob(pattern.removeprefix(_IN_OUTPUT))):
            yield root, source
    if setup.packages and not slot.recipe.artifacts:
        yield from inventory.device_code_of(slot.folder / under_test.FOLDER, setup.packages.subject)


def discard(request: DiscardRequest, stop: threading.Event) -> None:
    """Delete the slots that the run used last, except those to keep."""
    job = request.job
    parent = _slots_folder(job)
    if not request.keep:
        watching.forget(parent, job.run)
    for folder in parent.glob("*"):
        if folder.is_dir() and folder.name not in request.keep:
            _delete_if_ours(folder, job)


def _delete_if_ours(folder: Path, job: Job) -> None:
    with contextlib.suppress(Timeout), slots.lock_for(folder).acquire(blocking=False):
        if slots.read_state(folder).owner == job.run:
            storage.remove(folder)


def _origin(job: Job) -> Repository:
    return shipping.mirror(job.mirror) if job.mirror else Repository(Path(job.owner))


def _run_test(
    request: RunRequest, slot: Slot, watcher: watching.Watcher, log: Path, stop: threading.Event
) -> Outcome:
    env = request.env | slot.environment() | request.setup.test_env
    built = slot.state.libraries
    traces = slot.folder / "loaded"
    storage.remove(traces)
    traces.mkdir()
    if built:
        path = libraries.ahead_of_installed(built, env["LD_LIBRARY_PATH"], slot.prefix)
        env["LD_LIBRARY_PATH"] = path
        env |= {} if slot.state.libraries_checked else libraries.tracing(traces)
    log.write_bytes(b"")
    test = request.job.recipe.test
    is_health_check = request.command == test.health != test.command
    runner = process.run_shell if is_health_check else watcher.run
    command = slot.redirection.command(
        request.setup.filled(request.command, slot.folder), is_build=False
    )
    if not test.metric:
        env |= detail.variables(os.environ | env)
    started = time.time()
    with slot.python_guarded():
        ended = runner(command, log=log, cwd=slot.root, env=env, timeout=request.timeout, stop=stop)
    if not ended.ok:
        disk.stop_if_full(log, slot.root, on_its_word=False)
    outcome = read_outcome.read_test(
        log,
        ended,
        expect=test.expect,
        metric=test.metric,
        watched=request.watched,
        line_format=test.line_format,
    )
    if isinstance(item := request.setup.values.get(ITEM), str):
        outcome = masking.without_name(outcome, item)
    notes, not_run = watcher.conclude()
    if not is_health_check:
        notes += subject_use.after_test(slot, request.setup, watcher.traces)
        outcome = msgspec.structs.replace(outcome, notes=notes, not_run=not_run or outcome.not_run)
    copies = libraries.installed_copies_loaded(traces, built, slot)
    for copy in copies:
        if not libraries.is_copy_of_built(slot.root / copy, built, started):
            why = (
                f"the test loaded {copy}, not the library that was just built. "
                "If the build installs it, install into $GPUSLEUTH_PREFIX"
            )
            return msgspec.structs.replace(outcome, not_run=why)
    # A copy outside the slot may be replaced at any time, so every run that loads one is checked.
    if built and not copies and not slot.state.libraries_checked and request.command != test.health:
        slot.note_libraries(built, checked=True)
    return outcome


@contextlib.contextmanager
def _slot(
    job: Job, setup: Setup, name: str | None, live_runs: tuple[str, ...] = ()
) -> Iterator[Slot]:
    """The named slot, unless there is no name or one of the `live_runs` has taken it over."""
    parent = _slots_folder(job)
    with contextlib.ExitStack() as held:
        if name is None or slots.read_state(parent / name).owner in live_runs:
            name = held.enter_context(slots.lease(parent, (job.run, *live_runs))).name
        else:
            held.enter_context(slots.lock_for(parent / name))
        yield _slot_at(parent / name, job, setup)


@contextlib.contextmanager
def _fresh_slot(job: Job, setup: Setup, in_exchange_for: str | None) -> Iterator[Slot]:
    parent = _slots_folder(job)
    if in_exchange_for and in_exchange_for != IN_PLACE:
        _delete_if_ours(parent / in_exchange_for, job)
    with slots.lease_unused(parent) as folder:
        yield _slot_at(folder, job, setup)


def _slot_at(folder: Path, job: Job, setup: Setup) -> Slot:
    origin, users_folder = _origin(job), Path(job.working_folder or job.owner)
    checkout: Checkout | None = None
    if job.working_folder:
        if not users_folder.is_dir():
            raise InputError(
                f"The commands run in {users_folder}, which does not exist on {platform.node()}.",
                "Start the run in a folder that every worker has.",
            )
        checkout = PlainFolder(users_folder)
    elif folder.name == IN_PLACE:
        checkout = UsersCheckout(origin)
    return Slot(folder, origin, setup.applied_to(job.recipe, folder), checkout, users_folder)


def _slots_folder(job: Job) -> Path:
    return slots.slots_folder(_origin(job).root, job.recipe)


@contextlib.contextmanager
def _writing(job: Job, destination: str, files: Files) -> Iterator[Path]:
    """The path to write to. On a worker, what is written there goes back with the reply."""
    if not job.is_remote:
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
        yield Path(destination)
        return
    with tempfile.TemporaryDirectory(dir=storage.home()) as scratch:
        yield Path(scratch, "file")
        files[destination] = Path(scratch, "file").read_bytes()
