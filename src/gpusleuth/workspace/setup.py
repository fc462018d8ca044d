"""How to prepare one thing under test. It is plain data, so it can go to a worker."""

import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.records import Record
from gpusleuth.workspace.installing.packages import Packages
from gpusleuth.workspace.recipe import Recipe
from gpusleuth.workspace.worktree import Revision

#: Where nothing is checked out, this stands for a private folder for the build's output.
OUTPUT = "build"
#: This stands for the line of a list that is under test.
ITEM = "item"
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")


class Setup(Record, frozen=True):
    #: None: there is nothing to check out.
    revision: Revision | None = None
    #: These fill `{name}` in the commands, quoted. A tuple gives several words.
    values: dict[str, str | tuple[str, ...]] = {}
    env: dict[str, str] = {}
    #: For the test alone. Setups that differ only in what the test reads share a build.
    test_env: dict[str, str] = {}
    #: Installed into an environment of the slot's own, in which the commands then run.
    packages: Packages | None = None

    def filled(self, command: str, slot: Path) -> str:
        values = dict(self.values)
        if self.revision is None:
            values[OUTPUT] = str(slot / OUTPUT)

        def quoted(placeholder: re.Match[str]) -> str:
            value = values.get(placeholder[1])
            if value is None:
                return placeholder[0]
            return shlex.quote(value) if isinstance(value, str) else shlex.join(value)

        return _PLACEHOLDER.sub(quoted, command)

    def applied_to(self, recipe: Recipe, slot: Path) -> Recipe:
        """The recipe with its build commands filled in."""

        def fill(command: str | None) -> str | None:
            return command and self.filled(command, slot)

        stages = tuple(
            replace(s, configure=fill(s.configure), build=fill(s.build), install=fill(s.install))
            for s in recipe.stages
        )
        return replace(recipe, stages=stages)
