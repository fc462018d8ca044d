"""In Triton's interpreter, a loop's bound may be an argument of the kernel."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import triton
import triton.language as tl


@triton.jit
def spin(turns):
    total = tl.zeros([4], tl.int32)
    for _ in range(turns):
        total += 1


spin[(1,)](3)
