"""Fetch a page of a Python package index."""

import base64
import http.client
import urllib.error
import urllib.request
from urllib.parse import urlsplit

from gpusleuth.errors import InputError
from gpusleuth.workspace.installing.logins import LOGIN_REMEDY, Logins

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.5"
_TIMEOUT_SECONDS = 30


def is_remote(address: str) -> bool:
    return urlsplit(address).scheme in ("http", "https")


def address_of(name: str, index: str) -> str:
    base, mark, query = index.partition("?")
    return f"{base.rstrip('/')}/{name}/{mark}{query}"


def fetch(address: str, logins: Logins) -> str:
    """HTML or JSON. Empty if the index has no such page."""
    try:
        request = urllib.request.Request(logins.revealed(address), headers={"Accept": _ACCEPT})
        if login := logins.for_host(urlsplit(address).hostname or ""):
            token = base64.b64encode(":".join(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            return str(response.read().decode(errors="replace"))
    except urllib.error.HTTPError as error:
        # An index kept in a storage bucket answers 403 for a name that it lacks.
        if error.code in (403, 404):
            return ""
        problem = f"it answers {error.code} {error.reason}"
    except (OSError, http.client.HTTPException, ValueError) as error:
        problem = logins.hidden(str(getattr(error, "reason", error)))
    raise InputError(f"Cannot reach the index at {address}: {problem}.", LOGIN_REMEDY)
