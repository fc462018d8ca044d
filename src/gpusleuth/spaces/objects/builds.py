"""One build folder, as the objects that it compiled and the commands that linked them."""

import graphlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gpusleuth.formats.paths import absolute, is_under, read_bytes, read_text_if_any
from gpusleuth.spaces.objects.plan import Command
from gpusleuth.stale.commands import shell
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

_OBJECT = re.compile(r".*\.(o|obj|cubin|ptx|fatbin|hsaco)")
_LINKED = re.compile(r".*\.(o|obj|a)")
_CODE = re.compile(r".*\.(c|cc|cpp|cxx|c\+\+|C|cu|hip|cl|m|mm|S|s|asm|[fF](\d\d)?|h|hh|hpp|inc)")
_PRODUCER = re.compile(rb"\0((?:[\w ]{1,30} )?clang version \d[ -~]*|GCC: [ -~]+)\0")


class Build:
    def __init__(self, folder: str | Path) -> None:
        self._folder = BuildFolder(folder)
        self._graph = self._folder.graph
        self.root = self._folder.root
        self.source_dir = self._folder.source_dir
        self.project = self._folder.cache.get("CMAKE_PROJECT_NAME")

    @cached_property
    def compiles(self) -> dict[str, Step]:
        """By the object's path from the top of the folder. Some may not have been built."""
        return {
            os.path.relpath(step.output, self.root): step
            for step in self._graph.commands
            if _OBJECT.fullmatch(step.output)
            and is_under(step.output, self.root)
            and any(map(_CODE.fullmatch, step.inputs))
            and not any(map(_LINKED.fullmatch, step.inputs))
        }

    @cached_property
    def links(self) -> list[Step]:
        """The built steps that take in objects, or what was made of them, in the order to run."""
        compiles = set(self.compiles.values())
        needs: dict[Step, list[Step]] = {}
        made = list(self.compiles.values())
        for maker in made:
            for step in (s for out in maker.outputs for s in self._graph.consumers.get(out, ())):
                # A generator that the build made and ran is not run again.
                is_generator = any(map(_CODE.fullmatch, step.outputs))
                if step in compiles or step.always or is_generator:
                    continue
                if step not in needs:
                    made.append(step)
                needs.setdefault(step, []).append(maker)
        in_order = graphlib.TopologicalSorter(needs).static_order()
        return [s for s in in_order if s in needs and s.recipe and os.path.lexists(s.output)]

    def source_of(self, path: str) -> str:
        """From the top of the sources, or of the build folder for one that is generated."""
        source = next(filter(_CODE.fullmatch, self.compiles[path].inputs))
        return source.removeprefix(f"{self.root}/").removeprefix(f"{self.source_dir}/")

    def producer_of(self, path: str) -> str | None:
        """The compiler's version, as it signed the object."""
        signed = _PRODUCER.search(read_bytes(f"{self.root}/{path}"))
        return signed[1].decode() if signed else None

    def headers_of(self, path: str) -> list[str]:
        """The project's own first."""
        headers = self._graph.discovered(self.compiles[path])
        return sorted(headers, key=lambda header: not self._folder.is_in_project(header))

    def own_headers_of(self, path: str) -> list[str]:
        return list(filter(self._folder.is_in_project, self._graph.discovered(self.compiles[path])))

    def linked_with(self, path: str) -> Iterator[str]:
        """The other objects that go into the same library or program."""
        for step in self._graph.consumers.get(self.compiles[path].output, ()):
            others = (os.path.relpath(each, self.root) for each in step.inputs)
            yield from (other for other in others if other in self.compiles)

    def compile_command(self, path: str) -> Command | None:
        if (step := self.compiles.get(path)) is None:
            return None
        return next((c for c in self.commands_of(step) if c.output == step.output), None)

    def commands_of(self, step: Step) -> Iterator[Command]:
        written: dict[str, str] = {}
        outside = {path for path in step.inputs if not is_under(path, self.root)}
        for run in shell.invocations(step.recipe.command if step.recipe else "", self.root):
            stdout = next(iter(run.redirected_out), None)
            if stdout and run.words[:2] == ["printf", "%s"]:
                written[stdout] = run.words[2]
            elif run.program not in (":", "true", "echo"):
                words = _expanded(run.words, run.cwd, written)
                # A relative path that leaves the folder would lead nowhere from a copy.
                spelt = (p if (p := absolute(run.cwd, w or ".")) in outside else w for w in words)
                yield Command(run.cwd, tuple(spelt), stdout)


def _expanded(
    words: Sequence[str], folder: str, written: Mapping[str, str], depth: int = 0
) -> Iterator[str]:
    """Ninja deletes a response file after use, so `written` has what it puts there."""
    for word in words:
        file = absolute(folder, word[1:]) if word.startswith("@") and word[1:] else ""
        if depth < shell.MAX_NESTING and (file in written or os.path.isfile(file)):
            content = written[file] if file in written else read_text_if_any(file)
            yield from _expanded(shell.split_words(content), folder, written, depth + 1)
        else:
            yield word
