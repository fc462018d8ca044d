"""Hand each line to the readers of the process that printed it.

CTest runs other runners, and with `-V -j` their lines interleave. Each of its entries is
therefore a stream of its own, which joins the outer one when the entry ends.
"""

from collections.abc import Callable

from msgspec.structs import replace

from gpusleuth.testlog import causes
from gpusleuth.testlog.model import FAILING, TestOutcome
from gpusleuth.testlog.reading.endings import Ending
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners import ctest
from gpusleuth.testlog.runners.base import RunnerReader, message_of
from gpusleuth.testlog.runners.bazel import BazelReader
from gpusleuth.testlog.runners.catch2 import Catch2Reader, Catch2XmlReader
from gpusleuth.testlog.runners.checkers import GgmlReader
from gpusleuth.testlog.runners.doctest import DoctestReader
from gpusleuth.testlog.runners.gtest import GoogleTestReader
from gpusleuth.testlog.runners.lit import LitReader
from gpusleuth.testlog.runners.pytest import PytestReader
from gpusleuth.testlog.runners.unittest import UnittestReader

READERS: tuple[type[RunnerReader], ...] = (
    GoogleTestReader,
    Catch2Reader,
    Catch2XmlReader,
    LitReader,
    PytestReader,
    UnittestReader,
    DoctestReader,
    BazelReader,
    GgmlReader,
)
#: HIP's own suite prints this, and returns from the test.
SKIP_MARK = "HIP_SKIP_THIS_TEST"

#: More entries than any machine runs at once; beyond it, `12: ` is just text.
_MOST_OPEN_ENTRIES = 4096
_LINES_TO_LIST = 200
_ENDING_OF_OUTCOME: dict[TestOutcome, Ending] = {
    "timed-out": "timed-out",
    "crashed": "exited",
    "failed": "exited",
}


class Stream:
    def __init__(self, entry_name: str | None = None) -> None:
        self.entry_name = entry_name
        self.tally = Tally()
        self.ending: Ending | None = None
        self._readers = [reader(self.tally) for reader in READERS]
        self._gtest = next(r for r in self._readers if isinstance(r, GoogleTestReader))
        self._quoting: RunnerReader | None = None
        self.says_skip = self.has_no_runner = False

    @property
    def is_in_test(self) -> bool:
        return any(reader.running is not None for reader in self._readers)

    @property
    def is_busy(self) -> bool:
        return any(reader.is_busy for reader in self._readers)

    @property
    def is_quoting(self) -> bool:
        return self._quoting is not None

    def read(self, line: Line, positions: tuple[int, ...]) -> None:
        """`positions` are those, in `READERS`, of the readers with a cue in the line."""
        for position in positions:
            reader = self._readers[position]
            if self._quoting is None or self._quoting is reader:
                reader.read(line)
                self._quoting = reader if reader.is_quoting else None

    def read_passes(self, names: list[bytes], line: Line) -> None:
        if self._quoting is None:
            self._gtest.read_passes(names, line)

    def notice(self, ending: Ending, line: Line) -> None:
        if ending == "cut" and self._quoting:
            self._quoting.is_quoting, self._quoting = False, None
        for reader in self._readers:
            reader.notice(ending, line)

    def notice_skip(self) -> None:
        self.says_skip = True
        for reader in self._readers:
            reader.notice_skip()

    def end(self, line: Line) -> None:
        self._quoting = None
        for reader in self._readers:
            reader.end_run(line)


class Streams:
    """`replay` reads what a passing entry printed out of sight, given the project and the entry."""

    def __init__(self, replay: Callable[[str, str], Stream | None]) -> None:
        self._replay, self._project = replay, ""
        #: The entries that CTest will count as failed.
        self._failed: set[str] = set()
        self.outer = Stream()
        self.commands: dict[str, str] = {}
        self._open: dict[str, Stream] = {}
        #: The entry that ended last. With --output-on-failure, its output is still to come.
        self._ended: tuple[Stream, ctest.Ended, Line] | None = None
        self._awaits_summary = False

    @property
    def unnumbered(self) -> Stream:
        return self._ended[0] if self._ended else self.outer

    @property
    def is_in_ctest(self) -> bool:
        return self._awaits_summary

    def of(self, line: Line) -> Stream:
        if line.entry is None:
            return self.unnumbered
        if line.entry not in self._open and len(self._open) < _MOST_OPEN_ENTRIES:
            self._open[line.entry] = Stream()
        return self._open.get(line.entry, self.outer)

    def read_ctest(self, line: Line) -> None:
        text = line.text.strip()
        if line.entry is not None:
            if text.startswith("Test command: ") and (name := self.of(line).entry_name):
                self.commands[name] = text.removeprefix("Test command: ")
        elif event := ctest.event_in(line):
            self._on_event(event, line)
        elif text.startswith("Test project ") or ctest.is_summary(line):
            self._settle(line)
            self.outer.tally.runners["ctest"] = None
            self._awaits_summary = text.startswith("Test project ")
            if self._awaits_summary:
                self._project, self._failed = text.removeprefix("Test project "), set()
            else:
                self._on_summary(line)
        elif text == "The following tests FAILED:":
            self._on_list(line)

    def notice(self, ending: Ending, line: Line) -> None:
        """An entry's line speaks of that entry; any other may speak of the whole job."""
        self.of(line).notice(ending, line)
        if line.entry is None and ending != "crashed":
            for stream in self._open.values():
                stream.notice(ending, line)
                if stream.ending is None and ending in ("cut", "timed-out"):
                    stream.ending = ending

    def end(self, line: Line) -> None:
        self._settle(line)
        tally = self.outer.tally
        for stream in self._open.values():
            stream.end(line)
            tally.absorb(stream.tally, stream.entry_name)
            tally.stops_early |= stream.tally.stops_early
            if stream.entry_name is not None:
                outcome: TestOutcome = "timed-out" if stream.ending == "timed-out" else "unfinished"
                self._record_entry(stream, stream.entry_name, outcome, "")
        self._open = {}
        self.outer.end(line)
        tally.stops_early |= self._awaits_summary
        self._awaits_summary = False

    def _on_summary(self, line: Line) -> None:
        for below in line.following(_LINES_TO_LIST):
            if below.text.strip() == "The following tests FAILED:":
                self._on_list(below)
        self.outer.tally.unnamed["failed"] += max(
            0, ctest.failures_counted(line) - len(self._failed)
        )

    def _on_list(self, heading: Line) -> None:
        for name, status in ctest.listed_failures(heading):
            self._note_status(name, status)
            self.outer.tally.record(name, ctest.outcome_of(status), "ctest", status)

    def _note_status(self, name: str, status: str) -> None:
        if ctest.could_not_run(status):
            self.outer.tally.note_stray(f"CTest could not run {name}.")
        if ctest.could_not_run(status) or ctest.outcome_of(status) in FAILING:
            self._failed.add(name)

    def _on_event(self, event: ctest.Started | ctest.Ended, line: Line) -> None:
        self._settle(line)
        self._awaits_summary = True
        self.outer.tally.runners["ctest"] = None
        if isinstance(event, ctest.Ended):
            self._ended = (self._open.pop(event.number, None) or Stream(), event, line)
        elif len(self._open) < _MOST_OPEN_ENTRIES:
            self._open[event.number] = Stream(event.name)

    def _settle(self, line: Line) -> None:
        if self._ended is None:
            return
        (stream, ended, result_line), self._ended = self._ended, None
        outcome, message = ctest.outcome_of(ended.status), ended.status
        self._note_status(ended.name, ended.status)
        if outcome in FAILING:
            stream.notice(_ENDING_OF_OUTCOME[outcome], line)
            message = message_of([message, *causes.gist(ctest.output_of(ended, result_line))])
        stream.end(line)
        is_unseen = outcome == "passed" and not stream.tally.runners
        if is_unseen and (replayed := self._replay(self._project, ended.name)):
            stream = replayed
            stream.has_no_runner = not stream.tally.runners
        inner = stream.tally.to_log()
        if outcome == "passed" and (inner.runners or stream.says_skip) and not inner.ran_any:
            outcome, message = "skipped", "Passed, but the runner inside it ran no test"
        # A sanitizer need not change the exit status. Beside failing tests, it is one more failure.
        for stray in inner.stray_failures:
            if outcome not in FAILING:
                self.outer.tally.note_alarm(f"{ended.name}: {stray}")
            elif inner.failing:
                self.outer.tally.note_stray(f"{ended.name}: {stray}")
        # CTest has the last word: an entry may be expected to fail, or skip by what it prints.
        if outcome in FAILING or (outcome == "passed" and not inner.has_failed):
            self._absorb(stream, ended.name)
        else:
            stream = Stream()
        self._record_entry(stream, ended.name, outcome, message if outcome != "passed" else "")

    def _absorb(self, stream: Stream, name: str) -> None:
        inner = stream.tally
        if not inner.tests and inner.unnamed.total() <= 1:
            # The entry is that one test, and gives it a name.
            inner.unnamed.clear()
        self.outer.tally.absorb(inner, name)

    def _record_entry(self, stream: Stream, name: str, outcome: TestOutcome, message: str) -> None:
        inner, tally = stream.tally, self.outer.tally
        is_namesake = name in inner.tests
        accounts = inner.tests.values()
        if outcome in FAILING:
            is_wrapper = any(test.is_failing for test in accounts)
        else:
            is_wrapper = bool(accounts) or inner.unnamed["passed"] > 0
        own = Tally()
        own.seeds = inner.first_seeds or tally.seeds
        own.record(name, outcome, "ctest", message)
        is_wrapper &= not is_namesake
        tally.add(
            replace(own.tests[name], is_wrapper=is_wrapper, has_no_runner=stream.has_no_runner)
        )
