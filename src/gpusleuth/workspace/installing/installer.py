"""Run uv and micromamba, apart from the user's environments and projects."""

import contextlib
import re
import shlex
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpusleuth import process, storage, tools
from gpusleuth.errors import InputError
from gpusleuth.workspace.installing import downloads, logins
from gpusleuth.workspace.installing.logins import LOGIN_REMEDY, Logins

_UNREACHABLE = re.compile(
    r"error sending request|lack of valid authentication|401 Unauthorized|server error \(5"
    r"|Could ?n[o']t (resolve host|connect to server)|Timeout was reached"
)
_LONGEST_REASON = 400
_CHANGING_THE_CHOICE = (
    *("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE_NEWER", "UV_SYSTEM_PYTHON", "UV_REQUIRE_HASHES"),
    *("UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_LINK_MODE"),
)


class NotInstallable(InputError):
    """These packages cannot be installed together, which is no fault of the network."""


@dataclass(frozen=True)
class Installer:
    """The programs run in `folder`, and what they print is added to `log`."""

    folder: Path
    log: Path
    logins: Logins
    stop: threading.Event | None = None

    def run(self, program: str, *arguments: str | Path, output: Path | None = None) -> None:
        """With `output`, standard output goes to that file."""
        words = [self.logins.revealed(each) for each in map(str, arguments)]
        command = shlex.join([str(tools.require(program)), *words])
        if output:
            command += f" > {shlex.quote(str(output))}"
        # What it prints may hold a token, so that goes to a file with no name first.
        with logins.as_netrc(self.logins) as netrc, tempfile.TemporaryFile() as unnamed:
            ended = process.run_shell(
                command,
                log=Path(f"/proc/self/fd/{unnamed.fileno()}"),
                cwd=self.folder,
                env=_variables() | netrc,
                stop=self.stop,
            )
            printed = self.logins.hidden(unnamed.read().decode(errors="replace"))
        with self.log.open("a", encoding="utf-8") as log:
            log.write(printed)
        if ended.ok:
            return
        if output and not printed.strip():
            printed = output.read_text(errors="replace")
        reason = " ".join(re.sub(r"[×╰─▶├│└]", " ", printed).split())  # noqa: RUF001
        reason = logins.without_logins(reason)
        if _UNREACHABLE.search(reason):
            raise InputError(f"{program} cannot reach an index: {reason}", LOGIN_REMEDY)
        raise NotInstallable(reason[:_LONGEST_REASON])


@contextlib.contextmanager
def scratch_installer() -> Iterator[Installer]:
    """For questions that are asked before a run has a slot."""
    storage.home().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=storage.home(), prefix="packages-") as folder:
        yield Installer(Path(folder), Path(folder, "log"), logins.known())


def _variables() -> dict[str, str]:
    return {
        **dict.fromkeys(_CHANGING_THE_CHOICE, process.UNSET),
        "UV_CACHE_DIR": str(downloads.folder() / "uv"),
        "MAMBA_ROOT_PREFIX": str(downloads.folder() / "conda"),
        "CONDA_PKGS_DIRS": str(downloads.folder() / "conda" / "pkgs"),
        "UV_PYTHON_DOWNLOADS": "never",
        "NO_COLOR": "1",
        # A token that was wrapped over two lines would not be found.
        "UV_NO_WRAP": "1",
        # Or each slot would be added to the user's own list of environments.
        "MAMBA_REGISTER_ENVS": "false",
    }
