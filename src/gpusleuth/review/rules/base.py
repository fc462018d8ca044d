"""What a check is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from gpusleuth.review.change.pull_request import ChangedFile, PullRequest
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Profile, Rule


@dataclass(frozen=True)
class Spot:
    """A place in a file that breaks a rule, whether or not the pull request wrote it."""

    offset: int
    suggestion: bytes | None = None
    #: Other parts of the same construct. The comment goes on the first part that changed.
    also_at: tuple[int, ...] = ()


@dataclass(frozen=True)
class Breach:
    """Something that the pull request as a whole does wrong."""

    path: str
    line: int | None
    #: A sentence to follow the rule's own. Text from the pull request in it is quoted.
    detail: str = ""
    #: What it is about, in words that outlast a rebase and a change of anchor.
    subject: str = ""
    #: Too doubtful for a comment, whatever the rule's kind.
    doubtful: bool = False

    @classmethod
    def on(cls, file: ChangedFile, detail: str = "") -> "Breach":
        return cls(file.path, file.anchor, detail, subject=file.path)


@dataclass(frozen=True)
class Context:
    pull: PullRequest
    profile: Profile
    rule: Rule

    def sources(self) -> Iterator[ChangedFile]:
        """The project's own files that the rule covers and that still exist."""
        for path, file in self.pull.files.items():
            if not file.patch.deleted and self.profile.is_source(path) and self.rule.covers(path):
                yield file

    def newly_failing(self, passes: Callable[[SourceFile], bool]) -> Iterator[ChangedFile]:
        """New files that fail a test of the whole file, and old ones that passed it before."""
        for file in self.sources():
            if not file.text or not file.edits or passes(SourceFile(file.path, file.text)):
                continue
            if file.is_new or passes(SourceFile(file.path, file.old_text)):
                yield file


FileCheck = Callable[[SourceFile, Rule], Iterable[Spot]]
PullCheck = Callable[[Context], Iterable[Breach]]
