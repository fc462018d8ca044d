"""Objects that were compiled with two versions of one header may not fit together."""

import filecmp
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gpusleuth.formats.paths import name_of
from gpusleuth.spaces.objects.builds import Build
from gpusleuth.spaces.objects.plan import Object


class Sharing(NamedTuple):
    headers: list[str]
    #: The names of the other objects that include any of them.
    others: list[str]


def sharing(
    good: Build, bad: Build, blamed: Collection[Object], objects: Collection[Object]
) -> Sharing:
    changed = {header for each in blamed for header in _changed_for(each, good, bad)}
    shared, others = set(), []
    for each in objects if changed else ():
        if each.bad and each not in blamed:
            included = changed.intersection(bad.headers_of(each.path))
            shared |= included
            others += [each.name] if included else []
    return Sharing(sorted(shared), others)


def _changed_for(each: Object, good: Build, bad: Build) -> Iterator[str]:
    if not (each.good and each.bad):
        return
    at_good = list(filter(os.path.isfile, good.headers_of(each.path)))
    compiled = os.path.getmtime(f"{good.root}/{each.path}")
    for header in filter(os.path.isfile, bad.own_headers_of(each.path)):
        if header in at_good:
            # Both were built from one source tree, which has only the later version now.
            is_changed = os.path.getmtime(header) > compiled
        else:
            namesakes = (other for other in at_good if name_of(other) == name_of(header))
            is_changed = not any(filecmp.cmp(header, other, shallow=False) for other in namesakes)
        if is_changed:
            yield header
