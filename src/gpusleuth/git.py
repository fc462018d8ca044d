"""Ask git. Nothing here changes a repository unless its caller passes such a command."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpusleuth import process, tools
from gpusleuth.errors import InputError
from gpusleuth.records import Record

# `git status` and `git diff` would otherwise rewrite the user's index to refresh it.
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_SETTINGS = (
    "core.quotePath=false",
    "color.ui=false",
    "color.grep=false",
    "log.showSignature=false",
)

#: Makes a diff the same whatever the user's configuration says, and runs none of their programs.
PLAIN_DIFF = (
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--no-relative",
    "--submodule=short",
    "--ignore-submodules=none",
    "--src-prefix=a/",
    "--dst-prefix=b/",
)


class Commit(Record, frozen=True):
    sha: str
    parents: tuple[str, ...]
    author: str
    email: str
    date: str
    subject: str
    message: str


@dataclass(frozen=True)
class Repository:
    """`root` is the top of a checkout, or a git folder that has none."""

    root: Path

    @classmethod
    def around(cls, folder: Path | str | None = None) -> "Repository":
        start = Path(folder or ".").absolute()
        if not start.is_dir():
            raise InputError(f"{start} is not a folder.", "Pass --repo a git checkout.")
        found = cls(start).run("rev-parse", "--show-toplevel", check=False)
        if owned := re.search(r"dubious ownership in repository at '(.+)'", found.error_text):
            raise InputError(
                f"git refuses {owned[1]}, because it belongs to another user (dubious ownership).",
                "If you trust it, run: git config --global --add safe.directory "
                + shlex.quote(owned[1]),
            )
        if found.status:
            reason = found.error_text.removeprefix("fatal: ").partition("\n")[0]
            raise InputError(
                f"{start} is not inside a git repository with a checkout ({reason}).",
                "Run gpusleuth inside one, or pass --repo DIR.",
            )
        return cls(Path(os.fsdecode(found.stdout.removesuffix(b"\n"))))

    def run(
        self,
        *arguments: str | Path,
        check: bool = True,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
    ) -> process.Output:
        settings = {"GIT_CONFIG_PARAMETERS": " ".join(f"'{s}'" for s in _SETTINGS)}
        if inherited := os.environ.get("GIT_CONFIG_PARAMETERS"):
            settings["GIT_CONFIG_PARAMETERS"] += f" {inherited}"
        return process.capture(
            [tools.require("git"), *arguments],
            cwd=self.root,
            env={**_ENVIRONMENT, **settings, **(env or {})},
            stdin=stdin,
            check=check,
        )

    def text(self, *arguments: str | Path) -> str:
        return self.run(*arguments).text.removesuffix("\n")

    def paths(self, *arguments: str | Path) -> list[str]:
        """The entries that a command given `-z` prints, fit to hand back to git or the OS."""
        return [os.fsdecode(name) for name in self.run(*arguments).stdout.split(b"\0") if name]

    def git_path(self, name: str) -> Path:
        """Where a file such as `objects` or `index` lies for this checkout."""
        found = self.run("rev-parse", "--git-path", name).stdout.removesuffix(b"\n")
        return self.root / os.fsdecode(found)

    def find_commit(self, revision: str) -> str | None:
        found = self.run(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}", check=False
        )
        return None if found.status else found.text.strip()

    def has_commit(self, sha: str) -> bool:
        """Does not make a partial clone fetch it."""
        arguments = ("rev-list", "--missing=allow-any", "-1", "--quiet", sha, "--")
        return self.run(*arguments, check=False).status == 0

    def setting(self, key: str) -> str | None:
        return self.run("config", "--get", key, check=False).text.strip() or None

    def resolve(self, revision: str) -> str:
        if sha := self.find_commit(revision):
            return sha
        raise self.unknown_revision(revision)

    def unknown_revision(self, revision: str) -> InputError:
        remedy = "Check the spelling with `git log --oneline`, or `git fetch --tags` first."
        if self.is_shallow():
            remedy = "This is a shallow clone: get its history with `git fetch --unshallow`."
        return InputError(f"Unknown revision {revision!r} in {self.root}.", remedy)

    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.run("merge-base", "--is-ancestor", older, newer, check=False).status == 0

    def merge_base(self, *commits: str) -> str | None:
        return self.run("merge-base", *commits, check=False).text.strip() or None

    def commit(self, sha: str) -> Commit:
        layout = "--format=%H%x00%P%x00%an%x00%ae%x00%aI%x00%s%x00%B"
        shown = self.text("log", "-1", "--encoding=UTF-8", layout, sha, "--")
        full_sha, parents, author, email, date, subject, message = shown.split("\0", 6)
        return Commit(
            full_sha, tuple(parents.split()), author, email, date, subject, message.strip()
        )

    def changed_paths(self, before: str, after: str) -> list[str]:
        """A rename counts as both of its paths."""
        return self.paths("diff-tree", "-r", "-z", "--name-only", "--no-renames", before, after)

    def read_file(self, revision: str, path: str) -> bytes | None:
        found = self.run("cat-file", "blob", f"{revision}:{path}", check=False)
        return None if found.status else found.stdout
