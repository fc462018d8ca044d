"""A new kind of search, whole: the numbers 0 to 1,000. Run as gpusleuth, with one more command."""

from functools import cached_property

import click

from gpusleuth.bisect import runs
from gpusleuth.bisect.store import owner_of
from gpusleuth.cli import bisect, main
from gpusleuth.events import SILENT
from gpusleuth.search.points import Line, Point
from gpusleuth.spaces.base import Space
from gpusleuth.spaces.kinds import KINDS
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.recipe import Recipe, Stage, Test
from gpusleuth.workspace.setup import Setup


class Numbers(Space):
    noun = "number"

    @cached_property
    def _line(self):
        numbers = range(int(self.settings.old), int(self.settings.new) + 1)
        return Line([Point(str(number)) for number in numbers])

    def line(self, *, whole):
        return self._line

    def setup(self, point):
        return Setup(values={"n": point.id})


@bisect.command.command()
@click.argument("build")
@click.argument("test")
@click.option("--scheduler")
def numbers(build, test, scheduler):
    recipe = Recipe(stages=(Stage("build", build=build),), test=Test(test, timeout=600))
    ends = (str(owner_of(".")), "0", "1000")
    runs.start(Settings(*ends, "test", recipe, kind="numbers", scheduler=scheduler), None, SILENT)


if __name__ == "__main__":
    KINDS["numbers"] = "__main__:Numbers"
    main.main()
