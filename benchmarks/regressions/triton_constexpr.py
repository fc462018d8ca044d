"""A kernel may call Python to work out a constant. Every launch asks for the cache key first."""

import math

import triton
import triton.language as tl


@triton.jit
def scale(out):
    factor: tl.constexpr = math.sqrt(2.0)
    tl.store(out, factor)


assert scale.cache_key
