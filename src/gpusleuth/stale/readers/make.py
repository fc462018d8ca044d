"""A Make folder: its graph, and how to have Make run a step again."""

import os
from collections.abc import Collection, Mapping
from typing import Literal

from gpusleuth import tools
from gpusleuth.stale.graph import Step
from gpusleuth.stale.readers import make_cmake, make_plain

_LONG_AGO_NS = 10**9


class Make:
    name: Literal["ninja", "make"] = "make"

    def __init__(self, root: str, cache: Mapping[str, str]) -> None:
        self.graph = (make_cmake if cache else make_plain).read_graph(root)

    def invalidate(self, steps: Collection[Step]) -> None:
        """Make goes by times alone, so the outputs are made older than any input."""
        for step in steps:
            for output in filter(os.path.exists, step.outputs):
                os.utime(output, ns=(_LONG_AGO_NS, _LONG_AGO_NS), follow_symlinks=False)

    def build_file_of(self, goal: str) -> str:
        return "Makefile"

    def build_command(self, goals: Collection[str]) -> list[str]:
        return [str(tools.require("make")), "--", *goals]

    def changed_commands(self, steps: Collection[Step]) -> set[Step]:
        """Make does not remember commands."""
        return set()
