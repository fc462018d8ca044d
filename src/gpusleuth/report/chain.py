"""The chain of a bisect: what was found at each level, from coarse to fine."""

from collections.abc import Sequence

from gpusleuth.report.document import Block, Bullets, Code, Folded, Line, Listing, Table
from gpusleuth.spaces.explanation import Link
from gpusleuth.units import short_id

_MOST_NAMED = 4


def headline(chain: Sequence[Link]) -> str:
    """Of the finest level. Of packages and variables that fail together, it names each."""
    link = chain[-1]
    if link.kind in ("version", "package", "variable"):
        return _of_environment(chain)
    same_level = [other.name or "" for other in chain if other.kind == link.kind]
    if link.name is None:
        return f"The first bad {link.kind} is {link.after}"
    if link.relation:
        where = f" in {link.unit}" if link.unit else ""
        return f"The pass {link.name} {link.relation} the failure{where}"
    if len(same_level) > 1:
        return f"The {link.kind}s to blame are {' and '.join(same_level)}"
    return f"The {link.kind} to blame is {link.name}"


def _of_environment(chain: Sequence[Link]) -> str:
    finest = list({(link.kind == "variable", link.name): link for link in chain}.values())
    among = ", among the releases that can be installed" * any(link.untried for link in finest)
    first, *others = finest
    if not others and first.kind == "version":
        return f"The first bad release of {first.name} is {first.after}{among}"
    if not others:
        return f"The {first.kind} to blame is {first.name}"
    named = [f"{e.name} {e.after}" if e.kind == "version" else e.name or "" for e in finest]
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED - 1 :] = [f"{len(named) - _MOST_NAMED + 1} more"]
    return f"To blame are {', '.join(named[:-1])} and {named[-1]}{among}"


def blocks(chain: Sequence[Link]) -> list[Block]:
    """Nothing where the chain has only commits of one repository, which the report shows anyway."""
    if all((link.kind, link.name) == ("commit", chain[0].name) for link in chain):
        return []
    table = Table(["Level", "Name", "Good", "Bad", "Confidence"], [_row(link) for link in chain])
    attachments: list[Block] = [
        Folded(attachment.title, [Listing(attachment.text)])
        for link in chain
        for attachment in link.attachments
    ]
    notes: list[Line] = [
        [Code(link.name or link.kind), f": {link.note}"] for link in chain if link.note
    ]
    return [table, *([Bullets(notes)] if notes else []), *attachments]


def _row(link: Link) -> list[Line]:
    name = link.name or ""
    if link.unit:
        name += f" on {link.unit}"
    if link.relation:
        name += f" ({link.relation} it)"
    lacking = {"package": "absent", "variable": "unset"}.get(link.kind, "")
    before, after = (
        Code(short_id(value)) if value else lacking if value is None else ""
        for value in (_build_folders(link) if link.kind == "object" else (link.before, link.after))
    )
    confidence = "" if link.confidence is None else f"{link.confidence:.2%}"
    return [link.kind, name, before, after, confidence]


def _build_folders(link: Link) -> Sequence[str | None]:
    """Only the part in which the two paths of an object differ, so that the table fits."""
    if not (link.before and link.after):
        return link.before, link.after
    good, bad = link.before.split("/"), link.after.split("/")
    for end in (-1, 0):
        while min(len(good), len(bad)) > 1 and good[end] == bad[end]:
            del good[end], bad[end]
    return "/".join(good), "/".join(bad)
