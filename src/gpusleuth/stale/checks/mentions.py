"""Suspects for a step whose reads are unknown: changed files that its scripts mention by name."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from gpusleuth.formats.paths import absolute, name_of, read_text_if_any
from gpusleuth.stale.checks import configure
from gpusleuth.stale.checks.undeclared import Edges
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

_SCRIPT = re.compile(r"\.(py|sh|bash|pl|rb|js|awk|cmake)$")
_MAX_SCRIPT_BYTES = 1 << 20
_TICK_NS = 20 * 10**6
_COMMENT = re.compile(r"^[ \t]*#.*", re.M)
_WORD = re.compile(r"[\w.+/-]{1,250}")
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+\.*([\w.]+)", re.M)
_MAKE_SHELL = re.compile(r"(?:\$[({]shell\s|^[\w ]+!=)(.*)", re.M)
_MESON_RUN = re.compile(r"\brun_command\s*\(((?:[^()]|\([^()]*\))*)")


def find(folder: BuildFolder, unchecked: Collection[Step]) -> Iterator[Fault]:
    mentions = _Mentions(folder)
    for step in unchecked:
        if step is folder.graph.configure:
            yield from _while_configuring(folder, mentions)
        elif folder.is_settled(step):
            yield from _in_step(folder, step, mentions)


def _in_step(folder: BuildFolder, step: Step, mentions: "_Mentions") -> Iterator[Fault]:
    reads = folder.reads(step)
    found = mentions.of_scripts(reads.files, tuple(reads.folders)) if reads.unknown else {}
    if step.asks_shell:
        for makefile in folder.graph.unwatched_rules:
            found |= mentions.of_calls(makefile, _MAKE_SHELL, folder.root)
    changed = [p for p in found if p not in reads.files and folder.changed_since_built(step, p)]
    # A script also mentions the files that it writes.
    ended = max(step.ended or 0, folder.times.mtime(step.output)) + _TICK_NS
    for path in (path for path in changed if folder.times.changed(path) > ended):
        edges = Edges(folder, step)
        if not edges.covers(path) and path not in edges.upstream and not edges.awaits_a_rebuild:
            name = folder.show(path)
            cause = (
                f"The command for {folder.show(step.output)} may depend on {name}, which"
                f" {folder.show(found[path])} mentions and the rule does not declare."
            )
            evidence = f"{name} changed after the output was made."
            yield Fault(
                "undeclared-input", step, path, cause, None,
                evidence=evidence, passing=True, from_read=True,
            )  # fmt: skip


def _while_configuring(folder: BuildFolder, mentions: "_Mentions") -> Iterator[Fault]:
    if folder.configured is None:
        return
    known = set(folder.graph.configure_inputs)
    found: dict[str, str] = {}
    for read in configure.taken(folder.cmake) if folder.cmake else ():
        known.add(read.path)
        if read.call.name == "execute_process":
            found |= mentions.of_scripts([read.path], ())
    for path in folder.graph.configure_inputs:
        if name_of(path) == "meson.build":
            found |= mentions.of_calls(path, _MESON_RUN, os.path.dirname(path))
    for path in sorted(found.keys() - known):
        if folder.times.changed(path) > folder.configured:
            cause = (
                f"Configuring may have read {folder.show(path)}, which {folder.show(found[path])}"
                " mentions, and it has changed since."
            )
            yield Fault("configure-input", None, path, cause, None)


class _Mentions:
    """Each answer maps a source file to the file that mentions it."""

    def __init__(self, folder: BuildFolder) -> None:
        self._folder = folder
        self._in_script = cache(self._read_script)
        self.of_calls = cache(self._of_calls)

    def of_scripts(self, paths: Iterable[str], places: tuple[str, ...]) -> dict[str, str]:
        """`places` are the folders in which the scripts run. A script may lead to more scripts."""
        found: dict[str, str] = {}
        scripts = list(paths)
        for script in scripts:
            fresh = [path for path in self._in_script(script, places) if path not in found]
            found.update(dict.fromkeys(fresh, script))
            scripts += fresh
        return found

    def _of_calls(self, build_file: str, call: re.Pattern[str], place: str) -> dict[str, str]:
        """`call` finds the commands that run while the build file is read."""
        commands = call.findall(_COMMENT.sub("", read_text_if_any(build_file)))
        named = self._files(_WORD.findall(" ".join(commands)), (place,))
        return self.of_scripts(named, (place,)) | dict.fromkeys(named, build_file)

    def _read_script(self, path: str, places: tuple[str, ...]) -> list[str]:
        if not self._is_source(path) or os.path.getsize(path) > _MAX_SCRIPT_BYTES:
            return []
        if not _SCRIPT.search(path) and not os.access(path, os.X_OK):
            return []
        text = read_text_if_any(path) if os.access(path, os.R_OK) else ""
        code = "" if "\0" in text else _COMMENT.sub("", text)
        modules = [f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(code)]
        return self._files([*_WORD.findall(code), *modules], (os.path.dirname(path), *places))

    def _files(self, words: Iterable[str], places: tuple[str, ...]) -> list[str]:
        """A path often starts with a variable, so it is also tried without its first part."""
        names = {name for word in words for name in (word, word.partition("/")[2]) if name}
        bases = {*places, self._folder.source_dir}
        paths = {absolute(base, name) for base in bases for name in names}
        return sorted(filter(self._is_source, paths))

    def _is_source(self, path: str) -> bool:
        return os.path.isfile(path) and configure.is_source(self._folder, path)
