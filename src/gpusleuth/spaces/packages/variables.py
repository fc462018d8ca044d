"""Which variables of two environments may be swapped, and how one is set."""

import os
import re

from gpusleuth import process
from gpusleuth.workspace import caches
from gpusleuth.workspace.installing.logins import holds_login

#: These say who, where and in which shell or job, and would be untrue here.
_OF_THE_SESSION = re.compile(
    r"_|PWD|OLDPWD|SHLVL|HOME|USER|LOGNAME|HOSTNAME|MAIL|SHELL|TMP|TMPDIR|TEMP|DISPLAY|PS\d|LINES"
    r"|COLUMNS|LS_COLORS|WINDOWID|STY|INVOCATION_ID|JOURNAL_STREAM|PYTHONHOME|GIT_DIR|_CE_\w+"
    r"|(SSH|XDG|DBUS|TMUX|BASH|VIRTUAL_ENV|CONDA|MAMBA|GPUSLEUTH|VSCODE|KUBERNETES|SLURM|SUDO"
    r"|GITHUB|RUNNER|ACTIONS|CI|GITLAB|BUILDKITE|JENKINS)_.*|VIRTUAL_ENV|TMUX|(?i:\w+_proxy)"
)
_SECRET_NAME = re.compile(
    r"(?i)PASSW|SECRET|CREDENTIAL|(TOKEN|KEY|COOKIE|WEBHOOK)(_|$)|(^|_)(PASS|PWD|PAT|AUTH|DSN)(_|$)"
)
_PLAIN_VALUE = re.compile(r"(?i)\d{0,3}|true|false|on|off|yes|no")


def is_secret(name: str, value: str) -> bool:
    return holds_login(value) or bool(
        _SECRET_NAME.search(name) and not _PLAIN_VALUE.fullmatch(value)
    )


def is_of_the_session(name: str) -> bool:
    """Each probe has caches of its own, so their places count as the session's."""
    return name in caches.VARIABLES or _OF_THE_SESSION.fullmatch(name) is not None


def as_set(name: str, value: str | None) -> str:
    """PATH may be another machine's, so ours stays behind it."""
    if name == "PATH":
        return os.pathsep.join(filter(None, [value, os.environ.get("PATH")]))
    if value is None:
        # Search paths are added to later on.
        return "" if name in ("PYTHONPATH", "LD_LIBRARY_PATH") else process.UNSET
    return value
