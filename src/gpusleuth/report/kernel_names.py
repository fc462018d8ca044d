"""Short names for kernels, which still tell them apart."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from gpusleuth.diff.result import Kernel
from gpusleuth.kernels.names import bare_name

_LONGEST = 64
_WORD = re.compile(r"(?:\(\w+\))?[\w:.-]+")


def short_names(kernels: Sequence[Kernel]) -> dict[str, str]:
    """By mangled name. A long instance of a template keeps the arguments that set it apart."""
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for kernel in kernels:
        families[bare_name(kernel.demangled)][kernel.name] = kernel.demangled.removeprefix("void ")
    names = {}
    for bare, family in families.items():
        words = {name: _WORD.findall(_arguments(text)) for name, text in family.items()}
        shared = _shared_places(list(words.values()))
        for name, text in family.items():
            is_short = len(text) <= _LONGEST or len(family) == 1 or "<" not in text
            names[name] = shortened(text if is_short else _differing(bare, words[name], shared))
    return names


def shortened(name: str) -> str:
    name = name.removeprefix("void ")
    if len(name) > _LONGEST and ">(" in name:
        name = name[: name.rfind(">(") + 1]
    half = (_LONGEST - 1) // 2
    return name if len(name) <= _LONGEST else f"{name[:half]}…{name[-half:]}"


def _arguments(name: str) -> str:
    return name.partition("<")[2].rpartition(">(")[0] or name.partition("<")[2]


def _shared_places(instances: Sequence[Sequence[str]]) -> set[int]:
    """Where all have the same word, counted from the start and (below zero) from the end."""
    shortest = min(map(len, instances))
    places = range(-shortest, shortest)
    return {place for place in places if len({words[place] for words in instances}) == 1}


def _differing(bare: str, words: Sequence[str], shared: set[int]) -> str:
    def is_shared(place: int) -> bool:
        return place in shared or place - len(words) in shared

    kept = []
    for is_left_out, places in groupby(range(len(words)), is_shared):
        kept += ["…"] if is_left_out else [words[place].rpartition("::")[2] for place in places]
    return f"{bare.rpartition('::')[2]}<{', '.join(kept)}>"
