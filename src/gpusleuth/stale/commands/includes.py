"""Follow the includes of C-like, assembly and TableGen sources, without running their compiler."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gpusleuth.formats.paths import absolute, read_text

MAX_NESTING = 200

_COMMENT = re.compile(r'("(?>(?:[^"\\\n]++|\\.)*)")|//[^\n]*+|/\*.*?(?:\*/|\Z)', re.S)
_DIRECTIVE = re.compile(
    r"""^[ \t]*+\#[ \t]*+(\w++)[ \t]*+([^\n]*+)
    |(\.incbin|(?<![\w"])\.?include)\s*+\\?("[^"\\\n]*+)""",
    re.M | re.X,
)
_NAME = re.compile(r'"([^"]+)|<([^>]+)>')
_DEFINED = re.compile(r"(!)?\s*defined\s*\(?\s*(\w+)\s*\)?")
_PROBE = re.compile(r'(?i:has_include)\w*\s*\(\s*("[^"\n]+"|<[^>\n]+>|[A-Z][A-Z_\d]+)\s*\)')
_NESTED = {"include", "include_next", "import", ".include"}
_EMBEDDED = {"embed", ".incbin"}

#: True, False, or None where only the compiler can tell.
Truth = bool | None


@dataclass(frozen=True)
class SearchPath:
    cwd: str
    folders: tuple[str, ...] = ()
    quote_folders: tuple[str, ...] = ()
    is_tablegen: bool = False

    def candidates(self, directive: str, spelled: str, includer: str) -> list[str]:
        """Where an include is looked for, in order."""
        name = _NAME.match(spelled)
        if not name:
            return []
        if self.is_tablegen or directive.startswith("."):
            first: tuple[str, ...] = (self.cwd,)
        else:
            first = (os.path.dirname(includer), *self.quote_folders) if name[1] else ()
        paths = [absolute(folder, name[1] or name[2]) for folder in (*first, *self.folders)]
        if directive == "include_next" and includer in paths:
            return [path for path in paths[paths.index(includer) :] if path != includer]
        return paths


@dataclass
class Scan:
    #: Each included file, and whether it is certain to be read.
    found: dict[str, bool] = field(default_factory=dict)
    #: Places that were looked at in vain: a file put there would be read.
    absent: set[str] = field(default_factory=set)
    complete: bool = True
    #: The includes that lead nowhere, as spelled, and whether each is certain to be read.
    unresolved: dict[str, bool] = field(default_factory=dict)


class Scanner:
    """Reads each file once, however many rules include it."""

    def __init__(self) -> None:
        self._directives: dict[str, list[tuple[str, str]]] = {}

    def directives(self, path: str) -> list[tuple[str, str]]:
        if path not in self._directives:
            text = read_text(path) if os.access(path, os.R_OK) and os.path.isfile(path) else ""
            code = _COMMENT.sub(r"\1", text.replace("\\\n", ""))
            self._directives[path] = [
                (word or bare, (rest or name).strip())
                if word or bare != "include"
                else ("td-include", name)
                for word, rest, bare, name in _DIRECTIVE.findall(code)
            ]
        return self._directives[path]

    def includes(self, path: str) -> Iterator[tuple[str, str]]:
        return (entry for entry in self.directives(path) if entry[0] in _NESTED)

    def probes(self, path: str) -> list[str]:
        """What the file asks `__has_include` about, directly or through a macro named after it."""
        tests = (rest for word, rest in self.directives(path) if word in ("if", "elif", "define"))
        return [spelled for rest in tests for spelled in _PROBE.findall(rest)]

    def scan(self, sources: list[str], search: SearchPath, defines: Iterable[str]) -> Scan:
        walk = _Walk(self, search, dict.fromkeys(defines, True))
        for source in sources:
            walk.visit(source, certain=True, depth=0)
        return walk.scan


class _Walk:
    def __init__(self, scanner: Scanner, search: SearchPath, macros: dict[str, Truth]) -> None:
        self._scanner, self._search, self._macros = scanner, search, macros
        self._includes = {"td-include"} if search.is_tablegen else _NESTED | _EMBEDDED
        self._saw_every_header = True
        self.scan = Scan()

    def visit(self, path: str, *, certain: bool, depth: int) -> None:
        # For each open conditional: whether this branch is taken, and whether an earlier one was.
        branches: list[tuple[Truth, Truth]] = []
        directives = self._scanner.directives(path)
        for index, (word, rest) in enumerate(directives):
            if word in ("if", "ifdef", "ifndef"):
                is_guard = word == "ifndef" and ("define", rest) in directives[index : index + 2]
                taken = rest not in self._macros if is_guard else self._truth(word, rest)
                branches.append((taken, False))
            elif word.startswith("el") and branches:
                earlier = _either(*branches.pop())
                taken = True if word == "else" else self._truth(word[2:], rest)
                branches.append((_negated(_either(earlier, _negated(taken))), earlier))
            elif word == "endif" and branches:
                branches.pop()
            elif all(taken is not False for taken, _ in branches):
                sure = certain and all(taken for taken, _ in branches)
                self._act(word, rest, path, sure, depth)

    def _act(self, word: str, rest: str, path: str, certain: bool, depth: int) -> None:
        if word in ("define", "undef") and (name := re.match(r"\w+", rest)):
            self._macros[name[0]] = word == "define" if certain else None
        elif word in self._includes:
            self.scan.complete &= bool(_NAME.match(rest))
            included = self._locate(self._search.candidates(word, rest, path))
            if included is None and (name := _NAME.match(rest)):
                self.scan.unresolved[name[0]] = certain or self.scan.unresolved.get(name[0], False)
            if included is None or self.scan.found.get(included) in (True, certain):
                return
            self.scan.found[included] = certain
            if depth >= MAX_NESTING:
                self.scan.complete = False
            elif word not in _EMBEDDED:
                self.visit(included, certain=certain, depth=depth + 1)

    def _locate(self, candidates: list[str]) -> str | None:
        for path in candidates:
            if os.path.isfile(path):
                return path
            self.scan.absent.add(path)
        self._saw_every_header = False
        return None

    def _truth(self, word: str, expression: str) -> Truth:
        if word != "if":
            defined = self._is_defined(expression)
            return defined if word == "ifdef" else _negated(defined)
        if test := _DEFINED.fullmatch(expression):
            return self._truth("ifndef" if test[1] else "ifdef", test[2])
        return {"0": False, "1": True}.get(expression)

    def _is_defined(self, name: str) -> Truth:
        if name in self._macros:
            return self._macros[name]
        # The compiler and its own headers define macros too.
        hidden = name.startswith("_") or not self._saw_every_header
        return None if hidden and not self._search.is_tablegen else False


def _negated(value: Truth) -> Truth:
    return None if value is None else not value


def _either(first: Truth, second: Truth) -> Truth:
    if first or second:
        return True
    return None if None in (first, second) else False
