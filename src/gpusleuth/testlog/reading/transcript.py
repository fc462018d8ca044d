"""Read a log that is text: a runner's output, with whatever a CI job printed around it."""

import functools
import re
from collections.abc import Iterable

from msgspec.structs import replace

from gpusleuth.testlog.model import GpuTrouble, JobEnd, Seed, TestLog
from gpusleuth.testlog.reading import endings, gpu, setting
from gpusleuth.testlog.reading.endings import Ending
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.scanner import Scanner
from gpusleuth.testlog.reading.streams import READERS, Streams
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners import ctest, gtest

_CUE_GROUPS = (
    *(reader.cues for reader in READERS),
    ctest.CUES,
    endings.CUES,
    setting.CUES,
    tuple(gpu.MESSAGES),
    setting.SEED_CUES,
)
_CTEST, _ENDING, _SETTING, _GPU, _SEED = (1 << n for n in range(len(READERS), len(_CUE_GROUPS)))
_RUNNERS = _CTEST - 1
_POSITIONS = [tuple(n for n in range(len(READERS)) if bits >> n & 1) for bits in range(_CTEST)]
_JOB_ENDS: dict[Ending, JobEnd] = {
    "exited": "failed",
    "timed-out": "timed-out",
    "cancelled": "cancelled",
}


def read(blocks: Iterable[bytes], seed_line: re.Pattern[str] | None, end: Ending | None) -> TestLog:
    transcript = _Transcript(seed_line or setting.SEED_LINE)
    for passes, line, groups in _scanner(seed_line).scan(blocks):
        if passes:
            transcript.streams.unnumbered.read_passes(passes, line)
        if groups:
            transcript.read(line, groups)
    return transcript.finish(line, end)


@functools.lru_cache(maxsize=8)
def _scanner(seed_line: re.Pattern[str] | None) -> Scanner:
    groups = _CUE_GROUPS[:-1] if seed_line else _CUE_GROUPS
    return Scanner(groups, gtest.START_AND_PASS, seed_line)


class _Transcript:
    def __init__(self, seed_line: re.Pattern[str]) -> None:
        self._seed_line = seed_line
        self.streams = Streams()
        self._setting = setting.Setting()
        self._command: str | None = None
        self._gpu_trouble: GpuTrouble | None = None
        self._job: tuple[JobEnd | None, str] = (None, "")
        self._is_cut = self._has_random_seed = False
        #: The last line that told of a crash, and how many results there were by then.
        self._crash: tuple[str, int] | None = None

    def read(self, line: Line, groups: int) -> None:
        if groups & _CTEST and not self.streams.outer.is_quoting:
            self.streams.read_ctest(line)
        stream = self.streams.of(line)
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
        if groups & _SEED and (seed := self._seed_line.search(line.text)):
            self._on_seed(seed, stream.tally)
        if groups & _SETTING:
            self._on_setting(line)

    def finish(self, last: Line, ending: Ending | None) -> TestLog:
        if ending:
            self.streams.notice(ending, last)
        # A process can die between tests, or after the last.
        if self._crash and self._crash[1] == self.streams.outer.tally.size and not self._job[0]:
            self._job = ("failed", self._crash[0])
        self.streams.end(last)
        log = self.streams.outer.tally.to_log()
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
        if ending == "crashed" and self.streams.of(line) is self.streams.outer and not is_quoted:
            self._crash = (line.text.strip(), self.streams.outer.tally.size)
        is_about_job = ending in _JOB_ENDS and line.entry is None and not is_quoted
        is_first_time_out = ending == "timed-out" and self._job[0] != "timed-out"
        if is_about_job and (self._job[0] is None or is_first_time_out):
            self._job = (_JOB_ENDS[ending], line.text.strip())
