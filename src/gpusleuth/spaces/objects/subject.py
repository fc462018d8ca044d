"""One object that was found, and the searches that go on inside it."""

import shlex
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from gpusleuth.records import Record
from gpusleuth.spaces.objects import mixing
from gpusleuth.spaces.objects.compile_commands import COMPILER, SOURCES, CommandPair
from gpusleuth.spaces.objects.mixing import Mix
from gpusleuth.spaces.passes import survey
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.setup import Setup

FLAGS_KIND = "flags"


class Subject(Record, frozen=True):
    """The `arguments` of a search of flags."""

    source: str
    #: A mix that fails, with this object as its subject.
    mix: Mix
    commands: CommandPair
    #: How the good build's compiler signed the object.
    good_version: str | None

    def setup_with(self, chosen: Collection[str]) -> Setup:
        return Setup(values=replace(self.mix, compiled_by=self.commands.taking(chosen)).as_values())

    def next_searches(self, settings: Settings) -> list[Settings]:
        differences = set(self.commands.differences)
        if differences - {COMPILER, SOURCES}:
            return [replace(settings, kind=FLAGS_KIND, arguments=msgspec.to_builtins(self))]
        return self.search_of_passes(settings) if COMPILER in differences else []

    def search_of_passes(self, settings: Settings) -> list[Settings]:
        if not survey.has_meaning(settings):
            return []
        mixer, *others = settings.recipe.stages
        stages = (replace(mixer, build=mixing.build_command(with_flags=True)), *others)
        everything, compiler = self.commands.differences, self.commands.parts[0]
        return [
            survey.surveyed(
                replace(settings, recipe=replace(settings.recipe, stages=stages)),
                self.setup_with(everything),
                shown_command=shlex.join(self.commands.taking(everything).words),
                good_compiler=compiler.good[0] if compiler.good != compiler.bad else None,
                good_version=self.good_version,
            )
        ]
