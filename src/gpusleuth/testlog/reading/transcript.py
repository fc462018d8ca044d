"""Read a log that is text: a runner's output, with whatever a CI job printed around it."""

import functools
import re
from collections.abc import Iterable

from msgspec.structs import replace

from gpusleuth.process import Exit
from gpusleuth.testlog.model import GpuTrouble, JobEnd, Seed, TestLog
from gpusleuth.testlog.reading import alarms, cleaning, endings, gpu, setting
from gpusleuth.testlog.reading.ctest_record import CTestRecord
from gpusleuth.testlog.reading.endings import Ending
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.scanner import Scanner
from gpusleuth.testlog.reading.streams import READERS, SKIP_MARK, Stream, Streams
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners import checkers, ctest, gtest

_CUE_GROUPS = (
    *(reader.cues for reader in READERS),
    ctest.CUES,
    endings.CUES,
    setting.CUES,
    tuple(gpu.MESSAGES),
    alarms.CUES,
    (SKIP_MARK,),
    setting.SEED_CUES,
)
#: The last bit is for a project's own line format, which has a pattern and no cues.
_CTEST, _ENDING, _SETTING, _GPU, _ALARM, _SKIP, _SEED, _OWN_LINE = (
    1 << n for n in range(len(READERS), len(_CUE_GROUPS) + 1)
)
_RUNNERS = _CTEST - 1
_POSITIONS = [tuple(n for n in range(len(READERS)) if bits >> n & 1) for bits in range(_CTEST)]
_JOB_ENDS: dict[Ending, JobEnd] = {
    "exited": "failed",
    "timed-out": "timed-out",
    "cancelled": "cancelled",
}


def read(
    blocks: Iterable[bytes],
    seed_line: re.Pattern[str] | None,
    line_format: re.Pattern[str] | None,
    ended: Exit | None,
) -> TestLog:
    transcript = _Transcript(seed_line, line_format, ended)
    return transcript.finish(transcript.scan(blocks))


@functools.lru_cache(maxsize=8)
def _scanner(seed_line: re.Pattern[str] | None, line_format: re.Pattern[str] | None) -> Scanner:
    groups = (*_CUE_GROUPS[:-1], ()) if seed_line else _CUE_GROUPS
    patterns = {_SEED: seed_line, _OWN_LINE: line_format}
    return Scanner(groups, gtest.START_AND_PASS, {bit: p for bit, p in patterns.items() if p})


class _Transcript:
    def __init__(
        self,
        seed_line: re.Pattern[str] | None,
        line_format: re.Pattern[str] | None,
        ended: Exit | None,
    ) -> None:
        self._scanner = _scanner(seed_line, line_format)
        self._seed_line, self._line_format = seed_line or setting.SEED_LINE, line_format
        self._ended = ended
        self.streams = Streams(self._replay)
        self._records: dict[str, CTestRecord] = {}
        self._setting = setting.Setting()
        self._command: str | None = None
        self._gpu_trouble: GpuTrouble | None = None
        self._job: tuple[JobEnd | None, str] = (None, "")
        self._is_cut = self._has_random_seed = False
        #: Errors printed after a run had ended, and how many results had no name by then.
        self._late_errors: list[str] = []
        self._unnamed_at_error = 0

    def scan(self, blocks: Iterable[bytes]) -> Line:
        """Return the end of the log."""
        for passes, line, groups in self._scanner.scan(blocks):
            if passes:
                self.streams.unnumbered.read_passes(passes, line)
            if groups:
                self._read(line, groups)
        return line

    def finish(self, last: Line) -> TestLog:
        if self._ended and not self._ended.ok:
            self.streams.notice("timed-out" if self._ended.timed_out else "exited", last)
        self.streams.end(last)
        tally = self.streams.outer.tally
        if tally.unnamed.total() == self._unnamed_at_error:
            for text in self._late_errors:
                if text != self._job[1]:
                    tally.note_alarm(text)
        log = tally.to_log()
        command = self._setting.command if self._command is None else self._command
        return replace(
            log,
            gpu_trouble=log.gpu_trouble or self._gpu_trouble,
            is_cut=self._is_cut,
            job_end=self._job[0],
            job_line=self._job[1],
            packages=self._setting.packages,
            machine=self._setting.machine,
            commands={**self.streams.commands, **({"": command} if command else {})},
        )

    def _read(self, line: Line, groups: int) -> None:
        if groups & _CTEST and not self.streams.outer.is_quoting:
            self.streams.read_ctest(line)
        stream = self.streams.of(line)
        own_line = self._line_format if groups & _OWN_LINE else None
        if own_line and checkers.read_own_line(own_line, line, stream.tally):
            return
        was_busy = groups & _ALARM and stream.is_busy
        if groups & _RUNNERS:
            stream.read(line, _POSITIONS[groups & _RUNNERS])
        if groups < _ENDING:
            return
        if groups & _GPU and self._gpu_trouble is None:
            self._gpu_trouble = gpu.trouble_in(line.text)
        if groups & _ENDING and (ending := endings.ending_in(line.text)):
            self._on_ending(ending, line, is_quoted=stream.is_quoting)
        if stream.is_quoting:
            return
        if groups & _ALARM:
            self._on_alarm(line, stream, is_in_run=bool(was_busy) or stream.is_busy)
        if groups & _SKIP and line.text.strip() == SKIP_MARK:
            stream.notice_skip()
        if groups & _SEED and (seed := self._seed_line.search(line.text)):
            self._on_seed(seed, stream.tally)
        if groups & _SETTING:
            self._on_setting(line)

    def _replay(self, project: str, entry: str) -> Stream | None:
        if self._ended is None or not project:
            return None
        if project not in self._records:
            self._records[project] = CTestRecord(project, self._ended.seconds)
        if (output := self._records[project].output_of(entry)) is None:
            return None
        inner = _Transcript(None, self._line_format, None)
        inner.streams.end(inner.scan(cleaning.blocks([output])))
        inner.streams.outer.tally.first_seeds = ()
        return inner.streams.outer

    def _on_alarm(self, line: Line, stream: Stream, *, is_in_run: bool) -> None:
        if report := alarms.sanitizer_report(line):
            if not stream.is_in_test:
                stream.tally.note_stray(report)
            else:
                stream.tally.note_alarm(report)
        elif alarms.is_tolerated_fault(line.text):
            self.streams.outer.tally.note_alarm(line.text)
        elif not is_in_run and not self.streams.is_in_ctest:
            if alarms.is_alarm(line.text.strip()):
                stream.tally.note_alarm(line.text)
            elif self.streams.outer.tally.runners and alarms.is_error(line.text):
                self._on_late_error(line.text.strip())

    def _on_late_error(self, text: str) -> None:
        """A runner that names no passes is silent until its totals, which clear what it printed."""
        unnamed = self.streams.outer.tally.unnamed.total()
        if unnamed != self._unnamed_at_error or not self._late_errors:
            self._late_errors, self._unnamed_at_error = [text], unnamed

    def _on_seed(self, found: re.Match[str], tally: Tally) -> None:
        # Beside a `Random seed` line, a bare `seed: N` is likely one test's own detail.
        is_bare = not re.search("(?i)random|rng", found[0])
        if is_bare and self._has_random_seed and self._seed_line is setting.SEED_LINE:
            return
        self._has_random_seed |= not is_bare
        value = next(filter(None, found.groups()), found[0])
        if all(known.value != value for known in tally.seeds):
            tally.use_seed(Seed(value))

    def _on_setting(self, line: Line) -> None:
        earlier = self._setting.command
        self._setting.read(line)
        if self._setting.command is not earlier and self._command is None:
            runners = self.streams.outer.tally.runners
            self._command = earlier if runners else None

    def _on_ending(self, ending: Ending, line: Line, *, is_quoted: bool) -> None:
        self._is_cut |= ending == "cut"
        self.streams.notice(ending, line)
        # A process can die before its first test, or after its last.
        is_outside = not self.streams.is_in_ctest and not self.streams.outer.is_busy
        if ending == "crashed" and is_outside:
            self.streams.outer.tally.note_alarm(line.text)
        is_about_job = ending in _JOB_ENDS and line.entry is None and not is_quoted
        is_first_time_out = ending == "timed-out" and self._job[0] != "timed-out"
        if is_about_job and (self._job[0] is None or is_first_time_out):
            self._job = (_JOB_ENDS[ending], line.text.strip())
