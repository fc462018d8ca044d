"""What is known about the culprit: its commit, its diff, and the failure that it causes."""

from collections.abc import Sequence
from functools import cached_property

from gpusleuth.diff.result import DiffResult
from gpusleuth.git import PLAIN_DIFF
from gpusleuth.search.answers import Answer
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.commits import likely_cause
from gpusleuth.spaces.commits.graph import GitGraph
from gpusleuth.spaces.explanation import Cause, Culprit
from gpusleuth.spaces.settings import Settings
from gpusleuth.testlog.read_outcome import edges_of

SHORT_DIFF_LINES = 100
_TEST_BODY_LINES = 30
_MOST_TESTS_LOOKED_UP = 3


class CulpritCommit:
    def __init__(self, settings: Settings, git: GitGraph, end: SearchEnd, answer: Answer) -> None:
        self.settings = settings
        self.point, self.previous = answer.new, answer.old[0]
        #: The one of the two that shows the failure.
        self.failing = self.previous if settings.find_fix else self.point
        self.failed_run = end.state.last_failure(self.failing)
        self.repository = git.repository_of(self.point)
        self.commit = self.repository.commit(self.point.inner_id)
        self._folder = end.folder

    def described(self) -> Culprit:
        commit = self.commit
        is_short = self.diff.count("\n") < SHORT_DIFF_LINES
        return Culprit(
            commit.sha,
            commit.author,
            commit.email,
            commit.date,
            commit.subject,
            self.point.path or None,
            commit.message,
            self._git_diff("--stat=100", "--stat-count=40"),
            self.diff if is_short else None,
        )

    def likely_cause(self, kernels: DiffResult | None) -> tuple[Cause, ...]:
        output = edges_of(self._folder / run.log) if (run := self.failed_run) and run.log else ""
        clues = likely_cause.Clues(self.failing_tests, output, self._test_sources(), kernels)
        return likely_cause.rank(self.diff, clues, self.point.path)

    @cached_property
    def diff(self) -> str:
        return self._git_diff("--unified=3", "--inter-hunk-context=0")

    @cached_property
    def changed_paths(self) -> list[str]:
        return self.repository.changed_paths(self.previous.inner_id, self.point.inner_id)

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

        has_names = self.failing_tests and not self.settings.overlay.paths
        return (
            bool(has_names)
            and is_named(self.point.inner_id)
            and not is_named(self.previous.inner_id)
        )

    def _git_diff(self, *options: str) -> str:
        pair = (self.previous.inner_id, self.point.inner_id)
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
                *search, self.failing.inner_id, "--", ":(icase)*test*", check=False
            )
            sources += [
                likely_cause.first_definition(block) for block in found.text.split("\n--\n")[:3]
            ]
        return sources
