"""What a compile reads although its depfile does not list it."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from gpusleuth.formats.paths import SOURCE, absolute, name_of, read_text
from gpusleuth.stale.commands import device_passes, options, shell
from gpusleuth.stale.commands.includes import SearchPath
from gpusleuth.stale.commands.reader import CommandReader
from gpusleuth.stale.commands.reads import Read, Reads
from gpusleuth.stale.graph import Graph, Step

#: How many compiles are preprocessed: so many with a changed header, and so many without.
MAX_PREPROCESSED = 25

#: The source and `stdc-predef.h` are listed even when no header is.
_BARE_DEPFILE = 2
_MARKS = (b"has_include", b"HAS_INCLUDE", b".incbin")
_PRECOMPILED = (".gch", ".pch", ".pcm")
_MAX_SOURCE_BYTES = 1 << 30
_STRING = re.compile(r'"[^"\\\n]+(?=\\?")')


class Gap(NamedTuple):
    reads: Sequence[Read] = ()
    #: Why there may be more; empty when there is none.
    unknown: str = ""


_NO_GAP = Gap()


class DepfileGaps:
    def __init__(
        self,
        graph: Graph,
        reader: CommandReader,
        is_installed: Callable[[str], bool],
        has_changed: Callable[[Step, str], bool] | None,
    ) -> None:
        """Without `has_changed`, which tells the urgent steps, no preprocessor is run."""
        self._graph, self._reader, self._scanner = graph, reader, reader.scanner
        self._is_installed, self._has_changed = is_installed, has_changed
        self._preprocessed: Counter[bool] = Counter()
        self._real = cache(os.path.realpath)
        self._includes = cache(self._find_includes)
        self._gap = cache(self._find)

    def of(self, step: Step) -> Gap:
        reads = self._reader.reads(step)
        is_suspect = reads.device_passes or _may_list_nothing(step, reads) or step in self._embeds
        is_suspect = is_suspect or self._may_hide_a_precompiled_header(step)
        return self._gap(step) if is_suspect and reads.role == "compile" else _NO_GAP

    @cached_property
    def marked(self) -> list[str]:
        """The files in depfiles that may use `__has_include` or `.incbin`."""
        return list(filter(_is_marked, self._graph.headers))

    @cached_property
    def _embeds(self) -> dict[Step, list[str]]:
        """The names, as spelled, that each step's files give to `.incbin`."""
        found: dict[Step, list[str]] = {}
        for path in self.marked:
            names = [name for word, name in self._scanner.directives(path) if word == ".incbin"]
            for step in self._graph.readers_of([path]) if names else ():
                found.setdefault(step, []).extend(names)
        return found

    @cached_property
    def _precompiled(self) -> set[str]:
        return {path for path in self._graph.producer if path.endswith(".gch")}

    def _may_hide_a_precompiled_header(self, step: Step) -> bool:
        return bool(self._precompiled) and self._precompiled.isdisjoint(step.inputs)

    def _precompiled_headers(self, step: Step, source: str, search: SearchPath) -> Gap:
        """Where GCC takes `x.h.gch` in place of `x.h`, its depfile lists neither."""
        assert step.recipe
        forced = options.values(shell.split_words(step.recipe.command), "-include")
        headers = [
            *(absolute(search.cwd, name) for name in forced),
            *self._includes(source, search),
        ]
        taken = (f"{path}.gch" for path in self._unlisted(step, list(filter(None, headers))))
        return Gap([Read(path, "include", False) for path in taken if path in self._precompiled])

    def _find(self, step: Step) -> Gap:
        reads = self._reader.reads(step)
        source = next(filter(SOURCE.fullmatch, step.inputs), None)
        gaps = []
        if reads.search and source and step in self._embeds:
            gaps.append(self._embedded(step, source, reads.search))
        if reads.search and source and self._may_hide_a_precompiled_header(step):
            gaps.append(self._precompiled_headers(step, source, reads.search))
        if reads.search and reads.device_passes == "clang":
            gaps.append(self._in_device_passes(step, reads.search))
        elif reads.search and source and _may_list_nothing(step, reads):
            gaps.append(self._left_out(step, source, reads.search, reads))
        unknown = next((gap.unknown for gap in gaps if gap.unknown), "")
        return Gap([read for gap in gaps for read in gap.reads], unknown)

    def _embedded(self, step: Step, source: str, search: SearchPath) -> Gap:
        """What inline assembly pulls in, such as a code object."""
        assert step.recipe

        def located(names: list[str]) -> list[str]:
            candidates = (search.candidates(".incbin", name, source) for name in names)
            found = (next(filter(os.path.isfile, paths), None) for paths in candidates)
            return [path for path in found if path]

        paths = located(self._embeds[step])
        if len(paths) == len(self._embeds[step]):
            return Gap([Read(path, "include") for path in paths])
        # The name often comes from a macro.
        defines = options.values(shell.split_words(step.recipe.command), "-D")
        paths += located([d.partition("=")[2] for d in defines if '"' in d])
        mentioned = located(_STRING.findall(read_text(source))) if os.path.isfile(source) else []
        guessed = [Read(path, "include", False) for path in self._unlisted(step, mentioned)]
        unknown = "" if paths else "a macro names the file that its `.incbin` embeds"
        return Gap([*guessed, *(Read(path, "include") for path in paths)], unknown)

    def _left_out(self, step: Step, source: str, search: SearchPath, reads: Reads) -> Gap:
        """A depfile that lacks a header which is certain to be read says nothing of the rest."""
        scan = self._scanner.scan([source], search, reads.defines)
        missing = self._unlisted(step, [p for p in scan.found if not self._is_installed(p)])
        if not any(scan.found[path] for path in missing):
            return _NO_GAP
        found = [Read(path, "include", scan.found[path]) for path in missing]
        return Gap(found, "its depfile does not list its headers")

    def _in_device_passes(self, step: Step, search: SearchPath) -> Gap:
        skipped, is_complete = self._skipped_by_host(step, search)
        if is_complete and not skipped:
            return _NO_GAP
        if (asked := self._ask_compiler(step, skipped)) is not None:
            own = [path for path in sorted(asked) if not self._is_installed(path)]
            return Gap([Read(path, "include") for path in self._unlisted(step, own)])
        unknown = "" if is_complete else "a macro names an include that a device pass may read"
        return Gap([Read(path, "include", False) for path in skipped], unknown)

    def _skipped_by_host(self, step: Step, search: SearchPath) -> tuple[list[str], bool]:
        """What the listed files include under any condition, and the depfile lacks."""
        listed = self._graph.discovered(step)
        waiting = [path for path in listed if not self._is_installed(path)]
        seen, start, is_complete = set(listed), len(waiting), True
        for includer in waiting:
            for path in self._includes(includer, search):
                is_complete &= bool(path)
                if path and path not in seen:
                    seen.add(path)
                    waiting.append(path)
        return self._unlisted(step, waiting[start:]), is_complete

    def _find_includes(self, includer: str, search: SearchPath) -> list[str]:
        """The project's files that one includes, with "" for each that a macro names."""

        def each() -> Iterator[str]:
            for directive, spelled in self._scanner.includes(includer):
                candidates = search.candidates(directive, spelled, includer)
                if not spelled.startswith(('"', "<")):
                    yield ""
                elif path := next(filter(os.path.isfile, candidates), None):
                    yield from () if self._is_installed(path) else [path]

        return list(each())

    def _ask_compiler(self, step: Step, skipped: list[str]) -> set[str] | None:
        if self._has_changed is None:
            return None
        is_urgent = any(self._has_changed(step, path) for path in skipped)
        self._preprocessed[is_urgent] += 1
        if self._preprocessed[is_urgent] > MAX_PREPROCESSED:
            return None
        answers = list(map(device_passes.files_read, self._reader.compiler_calls(step)))
        return {path for a in answers if a for path in a} if answers and all(answers) else None

    def _unlisted(self, step: Step, paths: list[str]) -> list[str]:
        listed = {*self._graph.discovered(step), *step.inputs}
        others = [path for path in paths if path not in listed]
        names = set(map(name_of, map(self._real, others)))
        real = {self._real(path) for path in listed if name_of(path) in names}
        return [path for path in others if self._real(path) not in real]


def _may_list_nothing(step: Step, reads: Reads) -> bool:
    return len(step.discovered) <= _BARE_DEPFILE or bool(reads.wrapper)


def _is_marked(path: str) -> bool:
    """Every source and header is read, so this does without Python's file objects."""
    if path.endswith(_PRECOMPILED):
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            content = os.read(descriptor, min(os.fstat(descriptor).st_size, _MAX_SOURCE_BYTES))
        finally:
            os.close(descriptor)
    except OSError:
        return False
    return any(map(content.__contains__, _MARKS))
