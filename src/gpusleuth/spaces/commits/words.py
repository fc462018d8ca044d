"""The names and words that can tie a change to a test or to its failure."""

import re

from gpusleuth.spaces.commits.source_text import IDENTIFIER

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_COMMON_WORDS = """
    and are auto bool char class const def double else error expect expected fail failed failure
    false float for from inc include inline int lib long main not return run src static std struct
    test tests the this true unsigned value void which while with
    __device__ __forceinline__ __global__ __host__ __restrict__ __shared__
"""
COMMON = frozenset(_COMMON_WORDS.split())


def identifiers_in(text: str) -> set[str]:
    return {name for name in IDENTIFIER.findall(text) if name.lower() not in COMMON}


def words_in(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text) if len(word) > 2} - COMMON
