"""Passwords and tokens of package indexes. They stay in memory, and no stored address has them."""

import contextlib
import hashlib
import netrc
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from gpusleuth.errors import InputError
from gpusleuth.workspace.installing import pip_settings

LOGIN_REMEDY = (
    "Check the address and the network. A login or token is never stored, so a resumed run takes "
    "it from the address in PIP_INDEX_URL, UV_DEFAULT_INDEX or pip.conf, or from ~/.netrc."
)
#: A password may hold an `@` of its own, so the last one ends it.
_IN_ADDRESS = re.compile(r"(\bhttps?://)([^/\s]*)@([^/\s:]+)")
#: Hex digits alone are a commit, as in the indexes that hold one commit's wheels.
_TOKEN = re.compile(
    r"""
    (?<=\?) [^\s#]+                            # a query
    | (?<=/t/) [^/\s?#]{8,}                     # as conda and others mark one
    | (?<=[^/]/) (?=[\w-]*[a-z]) (?=[\w-]*[A-Z])
      (?=[\w-]*[^\W_]{12}) [\w-]{16,} (?=[/?]|$)  # a folder that looks random
    """,
    re.VERBOSE,
)
_STAND_IN = re.compile(r"hidden-[0-9a-f]{12}")
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")


@dataclass(frozen=True)
class Logins:
    """They travel to workers, and are never printed."""

    #: The user and the password.
    by_host: dict[str, tuple[str, str]] = field(default_factory=dict, repr=False)
    #: By the word that stands for each in stored addresses.
    tokens: dict[str, str] = field(default_factory=dict, repr=False)

    def for_host(self, host: str) -> tuple[str, str] | None:
        if login := self.by_host.get(host):
            return login
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if entry := netrc.netrc(_users_netrc()).authenticators(host):
                return entry[0], entry[2]
        return None

    def revealed(self, address: str) -> str:
        if any(word not in self.tokens for word in _STAND_IN.findall(address)):
            raise InputError(f"The token in {address} is not known.", LOGIN_REMEDY)
        return _STAND_IN.sub(lambda word: self.tokens[word[0]], address)

    def hidden(self, text: str) -> str:
        for word, token in self.tokens.items():
            text = re.sub(rf"(?<=[/?]){re.escape(token)}", word, text)
        return text


NO_LOGINS = Logins()
_seen = Logins()


def without_logins(text: str) -> str:
    """Take the logins out of the addresses in `text`, and remember them for this process."""

    def take(address: re.Match[str]) -> str:
        user, _, password = address[2].partition(":")
        _seen.by_host[address[3].lower()] = (unquote(user), unquote(password))
        return address[1] + address[3]

    return _IN_ADDRESS.sub(take, text)


def without_secrets(index: str) -> str:
    """An index's address with no login, and with a stand-in for what looks like a token."""

    def take(token: re.Match[str]) -> str:
        if has_stand_in(token[0]):
            return token[0]
        word = "hidden-" + hashlib.sha256(token[0].encode()).hexdigest()[:12]
        _seen.tokens[word] = token[0]
        return word

    return _TOKEN.sub(take, without_logins(index)) if re.match(r"https?://", index) else index


def has_stand_in(address: str) -> bool:
    return _STAND_IN.search(address) is not None


def holds_login(text: str) -> bool:
    addresses = re.findall(r"https?://\S+", text)
    return bool(re.search(r"://[^/\s]+@", text)) or any(map(_TOKEN.search, addresses))


def known() -> Logins:
    """A resumed run has only those in the settings of pip and uv."""
    given = dict(_seen.by_host)
    settings = [os.environ.get(name, "") for name in _INDEX_VARIABLES]
    # A broken pip.conf is reported where an index is sought in it.
    with contextlib.suppress(InputError):
        for name in ("find-links", "extra-index-url", "index-url"):
            settings += pip_settings.addresses(name)
    for address in re.findall(r"https?://[^\s,]+", " ".join(settings)):
        without_secrets(address)
    _seen.by_host.update(given)
    return Logins(dict(_seen.by_host), dict(_seen.tokens))


@contextlib.contextmanager
def as_netrc(logins: Logins) -> Iterator[dict[str, str]]:
    """Variables that lead an installer to a netrc file with no name, so no login is printed."""
    by_host = logins.by_host
    if not by_host:
        yield {}
        return
    with tempfile.TemporaryFile("w", encoding="utf-8") as file:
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
