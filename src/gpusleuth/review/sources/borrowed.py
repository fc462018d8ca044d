"""The user's repository, with whatever git writes going to a scratch folder."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gpusleuth import process
from gpusleuth.git import Repository


@dataclass(frozen=True)
class Borrowed(Repository):
    scratch: Path

    def run(
        self,
        *arguments: str | Path,
        check: bool = True,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
    ) -> process.Output:
        redirected = {"GIT_OBJECT_DIRECTORY": str(self.scratch), **(env or {})}
        return super().run(*arguments, check=check, stdin=stdin, env=redirected)


@contextlib.contextmanager
def borrow(repository: Repository) -> Iterator[Borrowed]:
    with tempfile.TemporaryDirectory(prefix="gpusleuth-") as folder:
        info = Path(folder, "info")
        info.mkdir()
        (info / "alternates").write_bytes(bytes(repository.git_path("objects")))
        yield Borrowed(repository.root, Path(folder))
