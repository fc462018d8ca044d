"""What no posted string may hold, and how text from a pull request is quoted so that it cannot."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from gpusleuth.review import globs

MAX_ANSWER_BYTES = 256 << 10
MAX_STRING_BYTES = 8192
MAX_INLINE_COMMENTS = 50
MAX_THREAD_UPDATES = 100

#: Token formats that their issuers made recognisable, so that a match is nearly always a secret.
ISSUED_SECRET = (
    r"sk-ant-[a-z]+\d\d-[\w-]{20}|gh[opsur]_[A-Za-z0-9]{30}|github_pat_\w{30}"
    r"|xox[abprs]-[A-Za-z0-9-]{10}|AKIA[A-Z0-9]{16}|-----BEGIN\s+(?:[A-Z]+\s+)?PRIVATE\s+KEY-----"
)
_SECRET_SHAPED = re.compile(
    rf"{ISSUED_SECRET}|sk-[\w-]{{30}}|(?i:bearer\s+|ocp-apim-subscription-key\s*:\s*)[\w.-]{{20}}"
    r"|eC1hY2Nlc3MtdG9rZW46"  # How a git credential header starts, in base64.
)
_GATEWAY_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_CUSTOM_HEADERS",
    "LLM_GATEWAY_KEY",
    "USER_NTID",
)
_SHORTEST_VALUE = 6
_MARKER = re.compile(r"<!--\s*claude-pr-review-", re.IGNORECASE)
_SUGGESTION_FENCE = re.compile(r"(?:```|~~~)\s*suggestion", re.IGNORECASE)
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[!-/:-@\[\]-`{-~])")

_BARE_LINK = re.compile(
    r"""(?ix) \b[a-z][a-z0-9+.-]{0,30}://[^\s<>`"']* | \bwww\.[^\s<>`"']+
    | \b(?:mailto|xmpp|javascript|vbscript):[^\s<>`"':]+"""
)
_DESTINATION = re.compile(
    r"""(?imx) \]\(\s*<([^>]*) | \]\(\s*([^\s)]+) | ^[ >]*\[[^\]\n]+\]:\s*<?([^\s>]+)
    | \b(?:href|src|srcset|action|poster)\s*=\s*(?:"([^"]*)|'([^']*)|([^\s>]+))"""
)
_LEAVES_THE_PAGE = re.compile(r"[a-z][a-z0-9+.-]*:(?!:)|[/\\]{2}", re.IGNORECASE)
_HOST = re.compile(r"https?://([a-z0-9.-]+?)(?::443|:80)?(?:[/?#].*|[).,;:!*\]]*)", re.I | re.S)

_QUOTED_CHARACTERS = 200
_LOOK_ALIKES = str.maketrans("<>", "\u2039\u203a")
_MAY_OPEN_A_TAG = re.compile(r"<(?![ =\d]|<[ \d])")


def breaches(text: str, link_hosts: Sequence[str]) -> list[str]:
    """Never repeats the offending text, which may be a secret."""
    if len(text.encode(errors="replace")) > MAX_STRING_BYTES:
        return [f"is longer than {MAX_STRING_BYTES:,} bytes"]
    found = (breach for view in _views(text) for breach in _breaches(view, tuple(link_hosts)))
    return list(dict.fromkeys(found))


def quote(text: str) -> str:
    """A Markdown code span that the text cannot leave, and that passes `breaches`."""
    shown = "".join(c if c.isprintable() else "\ufffd" for c in text[:_QUOTED_CHARACTERS])
    if _MAY_OPEN_A_TAG.search(shown):
        shown = shown.translate(_LOOK_ALIKES)
    shown = shown.replace("`", "'") + ("\u2026" if len(text) > _QUOTED_CHARACTERS else "")
    return "`(withheld)`" if breaches(shown, ()) else f"`{shown or ' '}`"


def quote_all(texts: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(map(quote, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def _views(text: str) -> set[str]:
    """The text as written, and as a renderer or a browser would decode it."""
    decoded = _INVISIBLE.sub("", html.unescape(text))
    return {text, decoded, _MARKDOWN_ESCAPE.sub("", decoded), unquote(decoded)}


def _breaches(text: str, link_hosts: tuple[str, ...]) -> Iterator[str]:
    if _MARKER.search(text):
        yield "holds one of the bot's reserved markers"
    if _SUGGESTION_FENCE.search(text):
        yield "holds a suggestion fence"
    if _SECRET_SHAPED.search(text):
        yield "holds something shaped like a secret"
    if any(name in text for name in _GATEWAY_VARIABLES):
        yield "names a gateway variable"
    if any(value in text for value in _gateway_values()):
        yield "holds the value of a gateway variable"
    if not all(_is_allowed(link, link_hosts) for link in _links(text)):
        yield f"has a link that is not http(s) to one of: {', '.join(link_hosts) or 'no host'}"


def _gateway_values() -> Iterator[str]:
    for name in _GATEWAY_VARIABLES:
        for line in os.environ.get(name, "").splitlines():
            value = line.partition(":")[2] if name.endswith("HEADERS") else line
            if len(value := value.strip()) >= _SHORTEST_VALUE:
                yield value


def _links(text: str) -> Iterator[str]:
    yield from _BARE_LINK.findall(text)
    for groups in _DESTINATION.findall(text):
        # Browsers drop tabs and line breaks from an address.
        destination = re.sub(r"[\t\r\n]", "", "".join(groups)).strip()
        if _LEAVES_THE_PAGE.match(destination):
            yield destination


def _is_allowed(link: str, link_hosts: tuple[str, ...]) -> bool:
    host = _HOST.fullmatch(f"https://{link}" if link.lower().startswith("www.") else link)
    return host is not None and globs.matches(host[1].lower(), link_hosts)
