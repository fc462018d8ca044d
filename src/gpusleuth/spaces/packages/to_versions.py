"""From a guilty package to the search of its releases, in the smallest mix that fails."""

import contextlib
import tomllib
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.spaces.packages import releases
from gpusleuth.spaces.packages.difference import VARIABLE, Difference, Mix, variables_in
from gpusleuth.spaces.packages.subjects import TOGETHER
from gpusleuth.spaces.packages.to_commits import Source
from gpusleuth.spaces.packages.versions import Subject
from gpusleuth.workspace.installing.packages import name_in


def subject_for(difference: Difference, group: Sequence[str], mix: Mix) -> Subject | None:
    """None unless the group's front end went from one release to another."""
    name, *others = group
    good, bad = _values(difference, name)
    before, after = difference.changes[name].before, difference.changes[name].after
    if name.startswith(VARIABLE) or not (before and after and good and bad) or good == bad:
        return None
    is_conda = bool(after.conda)
    if bool(before.conda) != is_conda or "/" in good + bad:
        return None
    known = {other for each in TOGETHER if each[0] == name for other in each}
    together = [o for o in others if o in known or _values(difference, o) == (good, bad)]
    tied = [o for o in others if o not in together and all(_values(difference, o))]
    # conda's solver adds by itself what each release needs.
    dropped = [name, *(others if is_conda else ())]
    rest = {n: held for n, held in mix.items() if n not in dropped}
    beside = difference.packages_in(rest)
    assert beside is not None
    if is_conda:
        lasting = [n for n, held in rest.items() if held and held.conda and n in difference.same]
        beside = replace(beside, conda=(*lasting, *tied), conda_preferred=beside.conda)
    else:
        beside = replace(beside, requirements=tuple(tied))
    span = releases.between(
        name, good, bad, beside.sources, is_conda=is_conda, prereleases=difference.prereleases
    )
    return Subject(
        span,
        replace(beside, subject=name),
        is_conda,
        together=tuple(together),
        env=variables_in(mix),
        source=_source_of(name, difference),
        is_chained=True,
    )


def _values(difference: Difference, name: str) -> tuple[str | None, ...]:
    change = difference.changes[name]
    return tuple(held.value if held else None for held in (change.before, change.after))


def _source_of(name: str, difference: Difference) -> Source | None:
    """The user named a clone before the guilty package was known, and it may be another's."""
    source = difference.source
    if source is None:
        return None
    with contextlib.suppress(OSError, KeyError, ValueError):
        file = Path(source.checkout, "pyproject.toml")
        project = name_in(tomllib.loads(file.read_text(encoding="utf-8"))["project"]["name"])
        if project != name and project in {*difference.changes, *difference.same}:
            return None
    return source
