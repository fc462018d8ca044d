"""Parse `build.ninja`. Ninja's own tools cannot show a graph without risk to the folder's logs."""

import re
import shlex
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field

from gpusleuth.errors import InputError
from gpusleuth.formats.paths import absolute, read_build_file

MAX_NESTING = 32
MAX_VALUE_CHARACTERS = 64 << 20

_STATEMENT = re.compile(r"^([^\s#][^\n]*+)((?>(?:\n(?: ++\S|#)[^\n]*+)*))", re.M)
_BINDING = re.compile(r"^ *([\w.-]++) *= *(.*)", re.M)
_CONTINUATION = re.compile(r"(\$\$)|^( *#.*)|\$\n *", re.M)
_REFERENCE = re.compile(r"\$(?:\{([\w.-]+)\}|([\w-]+)|(.))", re.A)
_BUILD = re.compile(r"((?>(?:[^$:]++|\$.)*)): *([\w.-]+)(.*)")
_PATH = re.compile(r"(?>(?:[^$ |]++|\$.)+)|\|[|@]?")


@dataclass(eq=False)
class Scope:
    """`variables` is replaced on assignment, so that each edge keeps the values it saw."""

    variables: dict[str, str] = field(default_factory=dict)
    rules: ChainMap[str, dict[str, str]] = field(default_factory=ChainMap)
    shared: bool = False

    def assign(self, name: str, value: str) -> None:
        if self.shared:
            self.variables, self.shared = dict(self.variables), False
        self.variables[name] = expand(value, lambda other: self.variables.get(other, ""))


@dataclass(eq=False, slots=True)
class Edge:
    """Paths are spelled as in the manifest. The bindings in `block` are parsed when asked for."""

    rule_name: str
    rule: dict[str, str]
    block: str
    scope: Scope
    variables_then: dict[str, str]
    file: str
    outputs: list[str] = field(default_factory=list)
    explicit_outputs: int = 0
    inputs: list[str] = field(default_factory=list)
    explicit_inputs: int = 0
    order_only: list[str] = field(default_factory=list)
    _bindings: dict[str, str] | None = None

    @property
    def command(self) -> str:
        command = self.value("command", quote=shlex.quote)
        if response_file := self.value("rspfile"):
            content = shlex.quote(self.value("rspfile_content", quote=shlex.quote))
            return f"printf %s {content} > {shlex.quote(response_file)} && {command}"
        return command

    @property
    def description(self) -> str:
        return self.value("description")

    def has(self, name: str) -> bool:
        return (name in self.rule or name in self.block) and bool(self.value(name))

    def value(self, name: str, quote: Callable[[str], str] = str, depth: int = 0) -> str:
        if name in ("in", "in_newline"):
            separator = " " if name == "in" else "\n"
            return separator.join(map(quote, self.inputs[: self.explicit_inputs]))
        if name == "out":
            return " ".join(map(quote, self.outputs[: self.explicit_outputs]))
        if name in self.block and name in self._own():
            return self.variable(name)
        if name not in self.rule:
            return self.scope.variables.get(name, "")
        if depth > len(self.rule):
            raise InputError(f"The variables of rule {self.rule_name} in {self.file} form a cycle.")
        return expand(self.rule[name], lambda other: self.value(other, quote, depth + 1))

    def variable(self, name: str) -> str:
        """A variable as the `build` statement itself sees it."""
        if name in self.block and name in self._own():
            return expand(self._own()[name], lambda other: self.variables_then.get(other, ""))
        return self.variables_then.get(name, "")

    def _own(self) -> dict[str, str]:
        if self._bindings is None:
            self._bindings = dict(_BINDING.findall(self.block))
        return self._bindings


def expand(text: str, lookup: Callable[[str], str]) -> str:
    if "$" not in text:
        return text
    value = _REFERENCE.sub(lambda match: match[3] or lookup(match[1] or match[2]), text)
    if len(value) > MAX_VALUE_CHARACTERS:
        raise InputError(f"A Ninja variable is longer than {MAX_VALUE_CHARACTERS:,} characters.")
    return value


class Manifest:
    """`file` may also be a `dyndep` file, whose edges add to those of the manifest."""

    def __init__(self, root: str, file: str = "build.ninja") -> None:
        self.root, self.file = root, file
        self.edges: list[Edge] = []
        self.scope = Scope(rules=ChainMap({"phony": {}, "dyndep": {}}))
        self._load(file, self.scope, ())

    def _load(self, name: str, scope: Scope, parents: tuple[str, ...]) -> None:
        path = absolute(self.root, name)
        if path in parents or len(parents) > MAX_NESTING:
            raise InputError(f"{path} includes itself, or lies over {MAX_NESTING} includes deep.")
        for match in _STATEMENT.finditer(_joined_lines(read_build_file(path))):
            line, block = match.groups()
            keyword, _, rest = line.partition(" ")
            if keyword == "build":
                self.edges.append(_edge(rest, block, scope, path))
            elif keyword == "rule":
                scope.rules[rest.strip()] = dict(_BINDING.findall(block))
            elif keyword in ("include", "subninja"):
                child = expand(rest.strip(), lambda name: scope.variables.get(name, ""))
                self._load(child, _scope_for(keyword, scope), (*parents, path))
            elif binding := _BINDING.match(line):
                scope.assign(*binding.groups())
            elif keyword not in ("default", "pool"):
                raise _not_ninja(path, line)


def _scope_for(keyword: str, parent: Scope) -> Scope:
    if keyword == "include":
        return parent
    parent.shared = True
    return Scope(parent.variables, parent.rules.new_child(), shared=True)


def _joined_lines(text: str) -> str:
    return _CONTINUATION.sub(r"\1\2", text) if "$\n" in text else text


def _edge(text: str, block: str, scope: Scope, file: str) -> Edge:
    parts = _BUILD.match(text)
    rule = scope.rules.get(parts[2]) if parts else None
    if parts is None or rule is None:
        raise _not_ninja(file, f"build {text}")
    scope.shared = True
    edge = Edge(parts[2], rule, block, scope, scope.variables, file)
    edge.outputs, edge.explicit_outputs, _ = _paths(parts[1], edge)
    edge.inputs, edge.explicit_inputs, edge.order_only = _paths(parts[3], edge)
    if not edge.outputs:
        raise _not_ninja(file, f"build {text}")
    return edge


def _paths(text: str, edge: Edge) -> tuple[list[str], int, list[str]]:
    """The explicit and implicit paths, how many are explicit, and the order-only paths."""
    if "$" not in text:
        files, _, ordering = text.partition("|@")[0].partition("||")
        explicit, _, implicit = files.partition("|")
        names = explicit.split()
        return names + implicit.split(), len(names), ordering.split()
    groups: dict[str, list[str]] = {"": [], "|": [], "||": [], "|@": []}
    group = groups[""]
    for word in _PATH.findall(text):
        if word in groups:
            group = groups[word]
        else:
            group.append(expand(word, edge.variable))
    return groups[""] + groups["|"], len(groups[""]), groups["||"]


def _not_ninja(path: str, line: str) -> InputError:
    return InputError(
        f"{path} has a line that is not valid Ninja: {line[:80]!r}", "Configure the folder again."
    )
