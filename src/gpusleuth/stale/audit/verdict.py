"""Turn suspect faults into facts, or drop them, by rerunning their commands."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from gpusleuth import trace
from gpusleuth.custody import untracked
from gpusleuth.events import Listener
from gpusleuth.formats.paths import SOURCE, is_under
from gpusleuth.stale.audit import configuring
from gpusleuth.stale.audit.journal import Journal, exclusive
from gpusleuth.stale.audit.replay import Replay, Replayer, source_of
from gpusleuth.stale.checks import clocks, leftovers, undeclared
from gpusleuth.stale.checks.survey import Survey
from gpusleuth.stale.commands.reads import Read, Via
from gpusleuth.stale.commands.shell import CACHES
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.trace import Trace

#: Long enough for a clock that counts seconds to show another time.
_TICK_SECONDS = 1.1
_MAX_BYSTANDERS = 50_000
#: No rerun of the output's command says anything of these.
_NOT_ABOUT_THE_COMMAND = {
    "unchecked-glob",
    "leftover-header",
    "undeclared-output",
    "leftover-member",
}


def audit(
    folder: BuildFolder,
    survey: Survey,
    listener: Listener,
    tell: Callable[[str], None],
    *,
    everything: bool,
) -> Survey:
    """Rerun the unchecked steps; with `everything`, all generators and suspects too."""
    steps = _steps_to_rerun(folder, survey, everything)
    hidden = [f for f in survey.faults if everything and f.kind == "leftover-header" and f.stale]
    configure = _configure_step_to_rerun(folder, survey, everything)
    obstacle = trace.obstacle() if steps or configure or everything else None
    warnings = (
        [f"Outputs are compared, but what commands read is unknown: {obstacle}"] if obstacle else []
    )
    # Without a trace, there is no telling which of a folder's files configuring has written.
    configure = None if obstacle else configure
    if not steps and not hidden and not configure:
        return replace(survey, warnings=warnings, doubtful=list(survey.unchecked))
    journal = Journal(folder.root, tell)
    products = {p for s in folder.built if folder.reads(s).role != "generator" for p in s.outputs}
    rerun = [*steps, *([configure] if configure else [])]
    sources, bystanders = _sources_at_risk(folder, rerun), _bystanders(folder, rerun)
    guard = journal.guarding(products, sources, bystanders, is_traced=not obstacle)
    with exclusive(folder.root), guard:
        replayer = Replayer(folder, journal, listener, tracing=not obstacle)
        replays = replayer.run(steps)
        verdicts = _Verdicts(folder, survey, replays, _compare(folder, replayer, replays))
        faults, unchecked, doubtful = verdicts.faults(), verdicts.unchecked(), verdicts.doubtful()
        faults = _without_leftovers(replayer, faults) if hidden else faults
        if configure:
            suspects = list(filter(configuring.is_about_configuring, faults))
            explained = {path for r in replays.values() if r.trace for path in r.trace.written}
            explained.update(f.input for f in faults if f.kind == "leftover-header" and f.input)
            replays[configure] = configuring.rerun(folder, configure, replayer, explained)
            found, doubt = configuring.settle(folder, replays[configure], suspects)
            faults = [fault for fault in faults if fault not in suspects] + found
            unchecked.pop(configure, None)
            unchecked.update({configure: doubt} if doubt else {})
    doubtful += [step for step in unchecked if step not in replays or step is configure]
    warnings += _lasting_writes(folder, journal, replays)
    return Survey(faults, unchecked, warnings, doubtful)


def _steps_to_rerun(folder: BuildFolder, survey: Survey, everything: bool) -> list[Step]:
    # Only a rerun shows that a folder of Make's was built with other variables.
    wanted = set(folder.built if everything and folder.forgets_commands else survey.unchecked)
    if everything:
        wanted.update(step for step in folder.built if folder.reads(step).role == "generator")
        wanted.update(f.step for f in survey.faults if f.step and _is_testable(f))
    return [s for s in folder.built if s in wanted and folder.reads(s).role != "sub-build"]


def _configure_step_to_rerun(folder: BuildFolder, survey: Survey, everything: bool) -> Step | None:
    is_suspect = everything and any(map(configuring.is_about_configuring, survey.faults))
    is_wanted = is_suspect or folder.graph.configure in survey.unchecked
    return folder.graph.configure if is_wanted and folder.configured else None


def _sources_at_risk(folder: BuildFolder, steps: list[Step]) -> list[str]:
    """Some generators write into the source tree without saying so."""
    reads = [folder.reads(step) for step in steps]
    paths = {path for known in reads for path in (*known.files, *known.written)}
    if any(known.unknown for known in reads):
        paths.update(folder.graph.headers, folder.graph.consumers)
    return [path for path in paths if folder.is_in_project(path) and os.path.isfile(path)]


def _bystanders(folder: BuildFolder, steps: list[Step]) -> list[str]:
    """A script may write any file of the source tree. Git has a copy of some."""
    if folder.holds_sources or not any(folder.reads(step).unknown for step in steps):
        return []
    paths = untracked(Path(folder.source_dir))
    own = (path for path in paths if folder.is_in_project(folder.spelled(path)))
    outside = (path for path in own if not is_under(folder.spelled(path), folder.root))
    return list(islice(outside, _MAX_BYSTANDERS))


def _is_testable(fault: Fault) -> bool:
    return fault.needs_rebuild and fault.kind not in _NOT_ABOUT_THE_COMMAND


def _compare(
    folder: BuildFolder, replayer: Replayer, replays: dict[Step, Replay]
) -> dict[Step, bool | None]:
    """Whether each step is stale: None where its command fails, or varies from run to run."""
    writers = Counter(path for r in replays.values() if r.trace for path in r.trace.written)
    # A scratch file that steps share holds what the last of them wrote.
    shared = {p for p, count in writers.items() if count > 1 and p not in folder.graph.producer}
    shared = {path for path in shared if not folder.graph.is_read(path)}
    differing = [
        step
        for step, replay in replays.items()
        if replay.differences.keys() - shared and folder.is_settled(step)
    ]
    stale = {step: None if replay.failure else False for step, replay in replays.items()}
    if not differing:
        return stale
    finished = time.monotonic()
    will_rerun = folder.tool.changed_commands(differing)
    differing = [step for step in differing if step not in will_rerun]
    time.sleep(max(0, finished + _TICK_SECONDS - time.monotonic()))
    for step, again in replayer.run(differing).items():
        repeated = again.differences.items() & replays[step].differences.items()
        stale[step] = True if repeated and not again.keeps_state else None
    return stale


class _Verdicts:
    def __init__(
        self,
        folder: BuildFolder,
        survey: Survey,
        replays: dict[Step, Replay],
        stale: dict[Step, bool | None],
    ) -> None:
        self._folder, self._survey, self._replays, self._stale = folder, survey, replays, stale
        self._traces = {s: r.trace for s, r in replays.items() if r.trace and not r.failure}

    def faults(self) -> list[Fault]:
        by_step: dict[Step | None, list[Fault]] = defaultdict(list)
        for fault in self._survey.faults:
            by_step[fault.step].append(fault)
        for step in self._replays:
            by_step[step] = list(self._settled(step, self._with_trace(step, by_step[step])))
        writers = {
            path: step
            for step, seen in self._traces.items()
            for path in seen.written
            if path not in self._folder.graph.producer and os.path.isfile(path)
        }
        faults = [fault for found in by_step.values() for fault in found]
        explained = ("leftover-header", "undeclared-output")
        kept = [f for f in faults if f.input not in writers or f.kind not in explained]
        return [*kept, *self._side_outputs(writers)]

    def _side_outputs(self, writers: dict[str, Step]) -> Iterator[Fault]:
        graph = self._folder.graph
        for path, writer in writers.items():
            readers = graph.readers_of([path]) if path in graph.header_ids else []
            for reader in dict.fromkeys([*readers, *graph.consumers.get(path, ())]):
                if reader is not writer and reader.recipe:
                    fault = leftovers.side_output(self._folder, writer, path, reader)
                    yield from [fault] if fault else []

    def _with_trace(self, step: Step, faults: list[Fault]) -> list[Fault]:
        """What a step was seen to read replaces what it was thought to."""
        role = self._folder.reads(step).role
        is_open = role == "generator" or (role == "compile" and step in self._survey.unchecked)
        if step not in self._traces or not is_open:
            return faults
        guessed = {read.path: read for read in undeclared.possible_reads(self._folder, step)}
        reads = [read for read in guessed.values() if read.via == "rules"]
        for read in _traced_reads(self._folder, self._traces[step], guessed):
            # A compiler also opens headers that it only looks for, and those count once changed.
            is_sure = role == "generator" or read.path in guessed
            reads.append(read if is_sure else Read(read.path, "include", certain=False))
        kept = [fault for fault in faults if not fault.from_read]
        return [*kept, *undeclared.judge(self._folder, step, reads)]

    def _settled(self, step: Step, faults: list[Fault]) -> Iterator[Fault]:
        stale = self._stale[step]
        suspects = [fault for fault in faults if _is_testable(fault)]
        yield from (fault for fault in faults if not _is_testable(fault))
        if stale is False:
            same = "Run again, the command gives the same output, so it is not stale yet."
            lasting = [fault for fault in suspects if not fault.passing]
            yield from (replace(f, stale=False, confirmed=True, evidence=same) for f in lasting)
        elif stale is None:
            doubt = f"A rerun settles nothing: {self._doubt(step)}."
            yield from (replace(f, stale=None, evidence=doubt) for f in self._likeliest(suspects))
        else:
            other = "Run again, the command gives another output."
            for fault in self._likeliest(suspects) or [self._unexplained(step)]:
                yield replace(fault, stale=True, confirmed=True, evidence=other)

    def _likeliest(self, suspects: list[Fault]) -> list[Fault]:
        """A system library that was updated is seldom the cause when a source changed as well."""
        own = [f for f in suspects if not f.input or not self._folder.is_installed(f.input)]
        return own or suspects

    def _unexplained(self, step: Step) -> Fault:
        folder, name = self._folder, self._folder.show(step.output)
        reads = folder.reads(step)
        if reads.launcher in CACHES:
            cause = f"{reads.launcher} gave {name}, and the compiler itself gives other code."
            source = next(filter(SOURCE.fullmatch, step.inputs), None)
            return Fault("false-cache-hit", step, source, cause)
        if clocks.was_rewritten(folder, step):
            cause = f"{name} was written again after its command ended, and not by the build."
            return Fault("unexplained-difference", step, None, cause)
        if why := step.varies or (reads.role == "link" and self._survey.unchecked.get(step)):
            return Fault("changed-command", step, None, f"{name} was made otherwise: {why}.")
        listed = filter(os.path.isdir, self._traces[step].read if step in self._traces else ())
        for path in sorted(listed, key=folder.times.mtime, reverse=True):
            is_source = folder.is_in_project(path) and not folder.is_build_file(f"{path}/")
            if is_source and folder.times.mtime(path) > folder.built[step]:
                cause = f"The command for {name} lists {path}, where files have come or gone."
                return Fault("undeclared-input", step, path, cause)
        cause = (
            f"No file that is known to go into {name} has changed. It was edited by hand, or its"
            " command depends on something else, such as an environment variable."
        )
        return Fault("unexplained-difference", step, None, cause)

    def _doubt(self, step: Step) -> str:
        failure = self._replays[step].failure
        return f"the command fails ({failure})" if failure else "each run gives another output"

    def unchecked(self) -> dict[Step, str]:
        found = {
            step: "its reads were not traced" if step in self._replays else reason
            for step, reason in self._survey.unchecked.items()
            if step not in self._traces
        }
        for step in self._replays:
            if self._stale[step] is None:
                found[step] = f"a rerun settles nothing: {self._doubt(step)}"
            elif step in self._survey.unchecked and undeclared.awaits_depfile(self._folder, step):
                found[step] = "the next build will write its depfile anew"
        return found

    def doubtful(self) -> list[Step]:
        return [s for s, stale in self._stale.items() if stale is None]


def _traced_reads(folder: BuildFolder, seen: Trace, guessed: dict[str, Read]) -> Iterator[Read]:
    spellings = {os.path.realpath(path): path for path in guessed}
    paths = {source_of(path): path for path in (seen.read | seen.executed) - seen.written}
    for path, opened in sorted(paths.items()):
        if path.startswith(("/proc/", "/sys/", "/dev/")) or not os.path.isfile(path):
            continue
        path = spellings.get(path, path)
        via: Via = "program" if opened in seen.executed else "trace"
        yield Read(path, guessed[path].via if path in guessed else via)


def _without_leftovers(replayer: Replayer, faults: list[Fault]) -> list[Fault]:
    """Compile each reader of a leftover header as a clean build would: without it."""
    tested = [f for f in faults if f.kind == "leftover-header" and f.stale and f.step and f.input]
    steps = list(dict.fromkeys(fault.step for fault in tested if fault.step))
    replays = replayer.run(steps, hidden={fault.input for fault in tested if fault.input})

    def settled(fault: Fault, replay: Replay) -> Fault:
        stale = bool(replay.failure or replay.differences)
        outcome = "gives another output" if stale else "gives the same output"
        evidence = f"Without it, the command {'fails' if replay.failure else outcome}."
        return replace(fault, stale=stale, confirmed=True, evidence=evidence)

    outcomes = {fault: settled(fault, replays[fault.step]) for fault in tested if fault.step}
    return [outcomes.get(fault, fault) for fault in faults]


def _lasting_writes(
    folder: BuildFolder, journal: Journal, replays: dict[Step, Replay]
) -> Iterator[str]:
    written = {path for r in replays.values() if r.trace for path in r.trace.written}
    outside = {
        path
        for path in written
        if not is_under(path, folder.root) and os.path.isfile(path)
        if not folder.is_installed(path)
    }
    uncopied = {p for p in outside if not any(map(journal.copy_of, (p, folder.resolved(p))))}
    for path in sorted(journal.lost | uncopied):
        yield f"A command wrote {path} without declaring it, and it could not be put back."
