"""What is known about the culprit: its commit, its diff, and the failure that it causes."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from gpusleuth.diff.result import DiffResult
from gpusleuth.formats.file_kinds import is_document, is_test
from gpusleuth.git import PLAIN_DIFF
from gpusleuth.review.change.lexing import CPP
from gpusleuth.search.answers import Answer
from gpusleuth.spaces.base import BACKTRACE_LOG, SearchEnd
from gpusleuth.spaces.commits import likely_cause
from gpusleuth.spaces.commits.changes import Change
from gpusleuth.spaces.commits.graph import GitGraph
from gpusleuth.spaces.commits.source_text import SourceText, read_blobs
from gpusleuth.spaces.explanation import Cause, Culprit
from gpusleuth.spaces.settings import Settings
from gpusleuth.testlog.read_outcome import edges_of
from gpusleuth.workspace.drafts import files_in

SHORT_DIFF_LINES = 100
_TEST_BODY_LINES = 30
_MOST_TESTS_LOOKED_UP = 3
_LONGEST_REPRODUCER = 20_000
_MOST_FILES_FOLLOWED = 100
_PROGRAMS = (*CPP, ".py", ".cl")


class CulpritCommit:
    def __init__(self, settings: Settings, git: GitGraph, end: SearchEnd, answer: Answer) -> None:
        self.settings = settings
        self.point, self.previous = answer.new, answer.old[0]
        #: The one of the two that shows the failure.
        self.failing = self.previous if settings.find_fix else self.point
        self.failed_run = end.state.last_failure(self.failing)
        self.repository = git.repository_of(self.point)
        self.commit = self.repository.commit(self.point.inner_id)
        self.change = Change(self.repository, self.previous.inner_id, self.point.inner_id)
        self._origin = git.origin
        self._end = end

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
        logs = [self.failed_run.log] if self.failed_run and self.failed_run.log else []
        output = "\n".join(edges_of(self._end.folder / log) for log in (*logs, BACKTRACE_LOG))
        inputs = self._end.state.inputs
        sources = set(self._own_paths(sorted(inputs.sources)))
        clues = likely_cause.Clues(
            self.failing_tests,
            output,
            [*self._test_sources(), *self._reproducers()],
            kernels,
            sources and sources.union(self._own_paths(sorted(inputs.configuration))),
            self._own_paths(self.settings.overlay.paths),
            self._names_used(sorted(sources)),
        )
        return likely_cause.rank(self.change.hunks, clues, self.point.path)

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

    def _own_paths(self, paths: Sequence[str]) -> list[str]:
        """Of paths in the checkout, those in the culprit's repository, as that names them."""
        folder = posixpath.join(self.point.path, "")
        return [path.removeprefix(folder) for path in paths if path.startswith(folder)]

    def _test_sources(self) -> Iterator[str]:
        """The text that follows each failing test's name, wherever the sources have it."""
        pins = self.settings.overlay.pins
        places = [(self._origin, pin.commit, pin.path) for pin in pins[:_MOST_TESTS_LOOKED_UP]]
        places += [(self.repository, self.failing.inner_id, ":(icase)*test*")]
        for name in self.failing_tests[:_MOST_TESTS_LOOKED_UP]:
            search = ("grep", "-IhFw", f"-A{_TEST_BODY_LINES}", "-e", likely_cause.own_name(name))
            for repository, commit, paths in places:
                found = repository.run(*search, commit, "--", paths, check=False)
                yield from map(likely_cause.first_definition, found.text.split("\n--\n")[:3])

    def _reproducers(self) -> Iterator[str]:
        """Short files that were laid over every commit, or that the test's command names."""
        overlay = self.settings.overlay
        words = re.findall(r"[\w./+-]+\.\w+", self.settings.recipe.test.command or "")
        names = [f"{self.failing.id}:{posixpath.normpath(w)}" for w in words if w[0] not in "/."]
        if not self.failing_tests:
            pinned = (files_in(self._origin, pin.commit, pin.path) for pin in overlay.pins)
            names += [str(file.blob) for files in pinned for file in files.values()]
        yield from _short_texts(read_blobs(self._origin, names[:_MOST_FILES_FOLLOWED]).values())
        yield from copied_texts(self.settings)

    def _names_used(self, sources: Sequence[str]) -> dict[str, set[str]]:
        """By function, in the changed files and in those that the test is built from."""
        paths = [p for p in (*self.changed_paths, *sources) if p.endswith(_PROGRAMS)]
        paths = [path for path in paths if not is_test(path)][:_MOST_FILES_FOLLOWED]
        used: dict[str, set[str]] = {}
        if len(self.change.hunks) > 1:
            names = (f"{self.point.inner_id}:{path}" for path in paths)
            for name, content in read_blobs(self.repository, names).items():
                for function, inside in SourceText(name, content).names_used().items():
                    used.setdefault(function, set()).update(inside)
        return used


def copied_texts(settings: Settings) -> Iterator[str]:
    copies = settings.overlay.copies
    return _short_texts(copy.content for copy in copies if not is_document(copy.path))


def _short_texts(contents: Iterable[bytes]) -> Iterator[str]:
    return (c.decode(errors="replace") for c in contents if len(c) < _LONGEST_REPRODUCER)
