"""A pull request on GitHub, through GET requests of `gh`. The diff is made here, by git."""

import dataclasses
import json
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from gpusleuth import process, tools
from gpusleuth.errors import CommandFailed
from gpusleuth.records import Record
from gpusleuth.review.change.pull_request import Check, Comment, PullRequest
from gpusleuth.review.profile import Profile
from gpusleuth.review.sources.borrowed import Borrowed
from gpusleuth.review.sources.bundle import ObjectId
from gpusleuth.review.sources.local import Range

_TIMEOUT_SECONDS = 300
_BUCKETS = {
    "success": "pass",
    "neutral": "skipping",
    "skipped": "skipping",
    "cancelled": "cancel",
    **dict.fromkeys(
        ("failure", "error", "timed_out", "action_required", "startup_failure"), "fail"
    ),
}
_OBJECTS_ONLY = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")

T = TypeVar("T")


class _Repo(Record, frozen=True):
    full_name: str = ""


class _End(Record, frozen=True):
    sha: ObjectId
    repo: _Repo | None = None


class _Pull(Record, frozen=True):
    head: _End
    base: _End
    title: str = ""
    body: str | None = None


class _CheckRun(Record, frozen=True):
    name: str
    conclusion: str | None = None


class _CheckRuns(Record, frozen=True):
    check_runs: list[_CheckRun]


class _Status(Record, frozen=True):
    context: str
    state: str


class _Statuses(Record, frozen=True):
    statuses: list[_Status]


class GitHubPull:
    def __init__(self, repository: Borrowed, number: int) -> None:
        self.repository = repository
        self._number = number
        self._pull = self._get(f"pulls/{number}", _Pull)[0]
        self.head = self._pull.head.sha
        self._fetch(self._pull.base.sha, self.head)
        self._range = Range(self.repository, self._pull.base.sha, self.head)

    def read_base(self, path: str) -> bytes | None:
        return self._range.read_base(path)

    def load(self, profile: Profile) -> PullRequest:
        pages = self._get_all(f"pulls/{self._number}/comments", list[Comment])
        return dataclasses.replace(
            self._range.load(profile),
            title=self._pull.title,
            description=self._pull.body or "",
            checks=list(self._checks()),
            comments=[comment for page in pages for comment in page],
        )

    def _checks(self) -> Iterator[Check]:
        """Actions report to the Checks API, and Jenkins and its like to the Statuses API."""
        for runs in self._get_all(f"commits/{self.head}/check-runs", _CheckRuns):
            for run in runs.check_runs:
                yield Check(run.name, _BUCKETS.get(run.conclusion or "", "pending"))
        for page in self._get_all(f"commits/{self.head}/status", _Statuses):
            for status in page.statuses:
                yield Check(status.context, _BUCKETS.get(status.state, "pending"))

    def _get_all(self, resource: str, shape: type[T]) -> list[T]:
        return self._get(f"{resource}?per_page=100", shape, "--paginate")

    def _get(self, resource: str, shape: type[T], *options: str) -> list[T]:
        argv: process.Argv = [
            tools.require("gh"),
            "api",
            *options,
            f"repos/{{owner}}/{{repo}}/{resource}",
        ]
        try:
            output = process.capture(argv, cwd=self.repository.root, timeout=_TIMEOUT_SECONDS)
            return [msgspec.convert(page, shape) for page in _pages(output.text)]
        except (CommandFailed, ValueError) as error:
            raise CommandFailed(
                f"Cannot read pull request {self._number}: {error}",
                "Check the number, `gh auth status` and `gh repo set-default`.",
            ) from None

    def _fetch(self, *commits: str) -> None:
        if missing := [sha for sha in commits if not self.repository.find_commit(sha)]:
            self.repository.run("fetch", "--quiet", *_OBJECTS_ONLY, "--", self._remote(), *missing)

    def _remote(self) -> str:
        """In a fork's clone, the remote that has the base need not be `origin`."""
        wanted = (self._pull.base.repo or _Repo()).full_name.lower()
        for row in self.repository.text("remote", "-v").splitlines():
            name, url, *_ = [*row.split(), ""]
            if url.lower().removesuffix(".git").endswith((f"/{wanted}", f":{wanted}")):
                return name
        return "origin"


def _pages(text: str) -> Iterator[object]:
    """`gh api --paginate` prints one JSON value after another."""
    decoder = json.JSONDecoder()
    while True:
        page, end = decoder.raw_decode(text := text.lstrip())
        yield page
        if not (text := text[end:].strip()):
            return
