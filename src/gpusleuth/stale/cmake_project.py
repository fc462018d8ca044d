"""Read a project's CMake files, since CMake tells where a rule came from only by configuring.

Nothing is run and no condition is weighed. A value that cannot be worked out becomes `UNKNOWN`.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from gpusleuth.formats.paths import absolute, name_of, read_text_if_any

UNKNOWN = "\0"
MAX_CALL_DEPTH = 3
MAX_VALUE_CHARACTERS = 1 << 16

_TOKEN = re.compile(
    r"""\#\[(=*+)\[.*?(?:\]\1\]|\Z)|\#[^\n]*+
    |\[(=*+)\[(?P<bracket>.*?)(?:\]\2\]|\Z)
    |"(?P<quoted>(?>(?:[^"\\]++|\\.)*))"?
    |(?P<paren>[()])
    |(?P<bare>(?>(?:[^\s()\#"\\]++|\\.)+))""",
    re.X | re.S,
)
_REFERENCE = re.compile(r"\$(ENV)?\{([^${}]*+)\}|\$<[^<>]*+>")


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    arguments: Sequence[str]
    file: str
    line: int
    #: The `function` or `macro` call in whose body it stands.
    owner: "Call | None" = None

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Use:
    """One evaluation of a call: a call in a function has one for each of its callers."""

    call: Call
    arguments: Sequence[str]
    source_dir: str

    def path(self, word: str) -> str:
        return word if word.startswith(UNKNOWN) else absolute(self.source_dir, word)


def parse(text: str, file: str) -> list[Call]:
    calls: list[Call] = []
    owners: list[Call] = []
    words: list[str] = []
    name, depth, line, counted = "", 0, 1, 0
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        if kind == "paren":
            depth = depth + 1 if token[0] == "(" else max(depth - 1, 0)
            if depth == 0 and name:
                calls.append(Call(name, words, file, line, owners[-1] if owners else None))
                if name in ("function", "macro") and words:
                    owners.append(calls[-1])
                elif name in ("endfunction", "endmacro"):
                    del owners[-1:]
                name, words = "", []
        elif kind and depth:
            words.append(token[kind])
        elif kind:
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            name, words = token[0].lower(), []
    return calls


def may_name(argument: str, path: str) -> bool:
    """Whether an evaluated argument may end in the name of `path`."""
    return fnmatchcase(name_of(path), name_of(argument).replace(UNKNOWN, "*"))


class CMakeProject:
    def __init__(self, cache: Mapping[str, str], configure_inputs: Sequence[str]) -> None:
        self.source_dir = cache.get("CMAKE_HOME_DIRECTORY", "/")
        self._cache = cache
        self._binary_dir = cache.get("CMAKE_CACHEFILE_DIR", "/")
        modules = cache.get("CMAKE_ROOT", "/usr/share/cmake")
        self._files = [
            path
            for path in configure_inputs
            if path.endswith((".cmake", "/CMakeLists.txt"))
            and not path.startswith((modules, f"{self._binary_dir}/CMakeFiles/"))
        ]
        self._calls: dict[str, list[Call]] = {}
        self._named: dict[str, list[Call]] = {}
        self._assignments: dict[str, dict[str, list[Call]]] = {}

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {path: read_text_if_any(path) for path in self._files}

    @cached_property
    def _lowered(self) -> dict[str, str]:
        return {path: text.lower() for path, text in self._texts.items()}

    def calls_in(self, file: str) -> list[Call]:
        if file not in self._calls:
            self._calls[file] = parse(self._texts.get(file, ""), file)
        return self._calls[file]

    def calls_with(self, text: str) -> Iterator[Call]:
        """All calls of the files that hold `text`, in any case."""
        files = [file for file, content in self._lowered.items() if text.lower() in content]
        return (call for file in files for call in self.calls_in(file))

    def calls(self, name: str) -> list[Call]:
        if name not in self._named:
            self._named[name] = [call for call in self.calls_with(name) if call.name == name]
        return self._named[name]

    def uses(self, call: Call, depth: int = 0) -> Iterator[Use]:
        if call.owner is None:
            folder = os.path.dirname(call.file)
            yield self._use(call, folder, {})
        elif depth < MAX_CALL_DEPTH:
            function, *parameters = call.owner.arguments
            for caller in self.calls(function.lower()):
                for outer in self.uses(caller, depth + 1):
                    bound = dict(zip(parameters, outer.arguments, strict=False))
                    bound["ARGN"] = ";".join(outer.arguments[len(parameters) :])
                    yield self._use(call, outer.source_dir, bound)

    def _use(self, call: Call, folder: str, bound: Mapping[str, str]) -> Use:
        relative = os.path.relpath(folder, self.source_dir)
        known = {
            "CMAKE_SOURCE_DIR": self.source_dir,
            "CMAKE_BINARY_DIR": self._binary_dir,
            "CMAKE_CURRENT_SOURCE_DIR": folder,
            "CMAKE_CURRENT_LIST_DIR": folder if call.owner else os.path.dirname(call.file),
            "CMAKE_CURRENT_BINARY_DIR": os.path.normpath(f"{self._binary_dir}/{relative}"),
            **bound,
        }
        values = [self._expand(word, call, known, 0) for word in call.arguments]
        return Use(call, [item for value in values for item in value.split(";") if item], folder)

    def _expand(self, text: str, call: Call, known: Mapping[str, str], depth: int) -> str:
        def value(reference: re.Match[str]) -> str:
            name = reference[2]
            if name is None or reference[1] or depth > MAX_CALL_DEPTH:
                return UNKNOWN
            return known[name] if name in known else self._variable(name, call, known, depth)

        # References nest, and the innermost match first.
        for _ in range(MAX_CALL_DEPTH):
            text = _REFERENCE.sub(value, text) if "$" in text else text
        return text if len(text) <= MAX_VALUE_CHARACTERS else UNKNOWN

    def _variable(self, name: str, call: Call, known: Mapping[str, str], depth: int) -> str:
        """The value of the nearest earlier assignment, here or in a parent folder's file."""
        for file in (call.file, *self._lists_above(known["CMAKE_CURRENT_SOURCE_DIR"])):
            earlier = [
                other
                for other in self._assigned_in(file).get(name, ())
                if other.owner in (None, call.owner)
                and (file != call.file or other.line < call.line)
            ]
            if not earlier:
                continue
            nearest, folder = earlier[-1], os.path.dirname(file)
            if nearest.name == "project":
                return nearest.arguments[0] if name == "PROJECT_NAME" else folder
            if "CACHE" in nearest.arguments:
                break
            if nearest.name != "set":
                return UNKNOWN
            scope = known if file == call.file else {**known, "CMAKE_CURRENT_SOURCE_DIR": folder}
            return self._expand(";".join(nearest.arguments[1:]), nearest, scope, depth + 1)
        return self._cache.get(name, UNKNOWN)

    def _lists_above(self, folder: str) -> Iterator[str]:
        while len(folder) >= len(self.source_dir) and folder != "/":
            yield f"{folder}/CMakeLists.txt"
            folder = os.path.dirname(folder)

    def _assigned_in(self, file: str) -> dict[str, list[Call]]:
        if file not in self._assignments:
            found = self._assignments[file] = defaultdict(list)
            for call in self.calls_in(file):
                for name in _assigned_by(call) if call.arguments else ():
                    found[name].append(call)
        return self._assignments[file]


def _assigned_by(call: Call) -> Sequence[str]:
    if call.name == "project":
        return ("PROJECT_NAME", "PROJECT_SOURCE_DIR")
    if call.name in ("set", "foreach", "get_filename_component"):
        return call.arguments[:1]
    return call.arguments[1:2] if call.name in ("list", "string", "file") else ()
