"""Passwords of package indexes. They stay in memory: what is stored has addresses without them."""

import contextlib
import netrc
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

#: A password may hold an `@` of its own, so the last one ends it.
_IN_ADDRESS = re.compile(r"(\bhttps?://)([^/\s]*)@([^/\s:]+)")
_INDEX_VARIABLES = (
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"),
)


@dataclass(frozen=True)
class Logins:
    """The user and the password for each host. They travel to workers, and are never printed."""

    by_host: dict[str, tuple[str, str]] = field(default_factory=dict, repr=False)


NO_LOGINS = Logins()
_seen = Logins()


def without_logins(text: str) -> str:
    """Take the logins out of the addresses in `text`, and remember them for this process."""

    def take(address: re.Match[str]) -> str:
        user, _, password = address[2].partition(":")
        _seen.by_host[address[3].lower()] = (unquote(user), unquote(password))
        return address[1] + address[3]

    return _IN_ADDRESS.sub(take, text)


def holds_login(text: str) -> bool:
    return re.search(r"://[^/\s]+@", text) is not None


def known() -> Logins:
    """A resumed run has only those in pip's and uv's variables."""
    given = dict(_seen.by_host)
    for name in _INDEX_VARIABLES:
        without_logins(os.environ.get(name, ""))
    _seen.by_host.update(given)
    return Logins(dict(_seen.by_host))


def for_host(host: str) -> tuple[str, str] | None:
    if login := known().by_host.get(host):
        return login
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if entry := netrc.netrc(_users_netrc()).authenticators(host):
            return entry[0], entry[2]
    return None


@contextlib.contextmanager
def as_netrc(logins: Logins) -> Iterator[dict[str, str]]:
    """Variables that lead an installer to a netrc file in memory, so it sees no login to print."""
    by_host = logins.by_host
    if not by_host:
        yield {}
        return
    with open(os.memfd_create("netrc"), "w", encoding="utf-8") as file:
        with contextlib.suppress(OSError):
            file.write(_users_netrc().read_text(encoding="utf-8") + "\n")
        for host, (user, password) in by_host.items():
            file.write(f"machine {host} login {_quoted(user)} password {_quoted(password)}\n")
        file.flush()
        yield {"NETRC": f"/proc/{os.getpid()}/fd/{file.fileno()}"}


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _users_netrc() -> Path:
    return Path(os.environ.get("NETRC") or Path.home() / ".netrc")
