"""What is known about the culprit: its commit, its diff, and the failure that it causes."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from gpusleuth.bisect.result import Cause, Culprit
from gpusleuth.diff.result import DiffResult
from gpusleuth.git import PLAIN_DIFF
from gpusleuth.search.answers import Answer
from gpusleuth.search.entries import Ran
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.spaces.commits import likely_cause
from gpusleuth.spaces.commits.graph import GitSource
from gpusleuth.testlog.read_outcome import edges_of

SHORT_DIFF_LINES = 100
_TEST_BODY_LINES = 30
_MOST_TESTS_LOOKED_UP = 3


class Blame:
    def __init__(self, state: SearchState, source: GitSource, answer: Answer, folder: Path) -> None:
        self.settings = state.settings
        self.revision, self.previous = answer.new, answer.old[0]
        self.answer = answer
        #: The one of the two that shows the failure.
        self.failing = self.previous if self.settings.find_fix else self.revision
        self.repository = source.repository_of(self.revision)
        self.commit = self.repository.commit(self.revision.sha)
        self._state = state
        self._folder = folder

    def culprit(self) -> Culprit:
        commit = self.commit
        is_short = self.diff.count("\n") < SHORT_DIFF_LINES
        return Culprit(
            commit.sha,
            commit.author,
            commit.email,
            commit.date,
            commit.subject,
            self.revision.path or None,
            commit.message,
            self._git_diff("--stat=100", "--stat-count=40"),
            self.diff if is_short else None,
        )

    def likely_cause(self, kernels: DiffResult | None) -> tuple[Cause, ...]:
        output = edges_of(self._folder / run.log) if (run := self.failed_run) and run.log else ""
        clues = likely_cause.Clues(self.failing_tests, output, self._test_sources(), kernels)
        return likely_cause.rank(self.diff, clues, self.revision.path)

    @cached_property
    def diff(self) -> str:
        return self._git_diff("--unified=3", "--inter-hunk-context=0")

    @cached_property
    def changed_paths(self) -> list[str]:
        return self.repository.changed_paths(self.previous.sha, self.revision.sha)

    @cached_property
    def failed_run(self) -> Ran | None:
        judged = ((ran, self._state.judgement_of(ran)) for ran in self._state.runs_at(self.failing))
        return next((ran for ran, j in reversed(list(judged)) if j and j.verdict == "bad"), None)

    @cached_property
    def failing_tests(self) -> list[str]:
        return [test.name for test in self.failed_run.outcome.failing] if self.failed_run else []

    def adds_the_failing_test(self) -> bool:
        def is_named(commit: str) -> bool:
            search = ("grep", "-qIFw", "-e", likely_cause.own_name(self.failing_tests[0]), commit)
            return (
                self.repository.run(*search, "--", *self.changed_paths[:500], check=False).status
                == 0
            )

        has_names = self.failing_tests and not self.settings.pins.paths
        return bool(has_names) and is_named(self.revision.sha) and not is_named(self.previous.sha)

    def _git_diff(self, *options: str) -> str:
        pair = (self.previous.sha, self.revision.sha)
        return self.repository.text("diff", *PLAIN_DIFF, "--find-renames", *options, *pair, "--")

    def _test_sources(self) -> Sequence[str]:
        """The text that follows each failing test's name, wherever the sources have it."""
        sources = []
        for name in self.failing_tests[:_MOST_TESTS_LOOKED_UP]:
            search = (
                "grep",
                "-I",
                "-h",
                "-F",
                "-w",
                f"-A{_TEST_BODY_LINES}",
                "-e",
                likely_cause.own_name(name),
            )
            found = self.repository.run(
                *search, self.failing.sha, "--", ":(icase)*test*", check=False
            )
            sources += [
                likely_cause.first_definition(block) for block in found.text.split("\n--\n")[:3]
            ]
        return sources
