"""Read a PTX module."""

import re
from collections import ChainMap
from collections.abc import Iterator

from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.model import Function, Property, TextModule
from gpusleuth.kernels.ptx import variables
from gpusleuth.kernels.ptx.function import BodyReader
from gpusleuth.kernels.ptx.statements import NAME, Statement, statements
from gpusleuth.kernels.resources import Resources
from gpusleuth.kernels.symbols import Symbol

SIGNATURE = re.compile(r"^[ \t]*\.version[ \t]+\d+\.\d+", re.MULTILINE)

_HEADER = re.compile(
    rf"(?:\.\w+ )*\.(entry|func) ?(?:\.attribute\(.*?\)\) ?)?(?:\(([^)]*)\))? ?({NAME})"
    r" ?(?:\(([^)]*)\))?(.*)"
)
_PARAMETER_NAME = re.compile(rf"(?<= ){NAME}(?=\[|$)")
# Where cuobjdump -ptx goes on to something else.
_END_OF_MODULE = re.compile(r"^(Fatbin \w+ code:|member .*:$)", re.MULTILINE)


def read(text: str, origin: str) -> Iterator[TextModule]:
    starts = [found.start() for found in SIGNATURE.finditer(text)]
    if not starts:
        raise Malformed("its PTX has no .version")
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        part = _END_OF_MODULE.split(text[start:end], maxsplit=1)[0]
        module = _Reader(origin).read("\n" * text.count("\n", 0, start) + part)
        yield module


class _Reader:
    def __init__(self, origin: str) -> None:
        self._module = TextModule("ptx", "", origin)
        self._symbols: dict[str, Symbol] = {}
        self._locals: list[Symbol] = []
        self._files: dict[str, str] = {}
        self._settings: dict[str, Property] = {}

    def read(self, text: str) -> TextModule:
        module = self._module
        remaining = statements(text)
        for statement in remaining:
            if statement.kind == "header":
                self._read_function(statement.text, remaining)
            elif statement.kind == "line":
                self._take_line(statement.text)
            elif statement.kind != "skipped" and statement.text:
                self._declare(statement)
        if not module.arch:
            raise Malformed("its PTX has no .target")
        for function in module.functions:
            lines = function.listing.lines
            lines |= {i: at._replace(path=self._files.get(at.path, "")) for i, at in lines.items()}
            function.properties |= self._settings
        module.symbols = [s for s in self._symbols.values() if s.kind != "external"]
        module.symbols += self._locals
        module.finish()
        return module

    def _take_line(self, text: str) -> None:
        directive, value = [*text.split(None, 1), ""][:2]
        if directive == ".target":
            self._module.arch, *options = value.replace(",", " ").split()
            for option in set(options) - {"debug"}:
                self._settings[option] = Property("data", "set")
        elif directive == ".address_size":
            self._settings["address size"] = Property("data", value.strip())
        elif found := re.match(r'\.file\s+(\d+)\s+"([^"]*)"', text):
            self._files[found[1]] = found[2]

    def _symbol(self, name: str) -> Symbol:
        return self._symbols.setdefault(name, Symbol(name, "external"))

    def _declare(self, statement: Statement) -> None:
        if found := variables.DECLARATION.fullmatch(statement.text):
            symbol = self._symbols[found[3]] = variables.declare(found)
            variables.initialise(symbol, found, self._symbol)
        elif found := _HEADER.fullmatch(statement.text):
            self._symbol(found[3])
        elif found := re.fullmatch(rf"\.alias ({NAME}), ({NAME})", statement.text):
            self._symbol(found[1]).name = found[2]
        elif statement.text.startswith(".pragma"):
            self._settings[statement.text] = Property("scheduling", "set")
        else:
            raise Malformed(f"line {statement.line} is not PTX: {statement.text[:40]!r}")

    def _read_function(self, header: str, remaining: Iterator[Statement]) -> None:
        found = _HEADER.fullmatch(header)
        if found is None:
            raise Malformed(f"{header[:60]!r} does not start a function")
        kind, results, name, parameters, directives = found.groups("")
        self._symbol(name).kind = "function"
        declared = {"result": results.split(", "), "param": parameters.split(", ")}
        positional = {
            own_name[0]: f"{role}{number}"
            for role, listed in declared.items()
            for number, declaration in enumerate(listed)
            if (own_name := _PARAMETER_NAME.search(declaration))
        }
        reader = BodyReader(ChainMap(positional, self._symbols), name)  # type: ignore[arg-type]
        listing = reader.read(remaining)
        listing.lines = reader.lines
        self._locals += reader.variables
        function = self._module.add(name, listing, is_kernel=kind == "entry")
        for role, listed in declared.items():
            types = ", ".join(
                _PARAMETER_NAME.sub("", declaration).strip() for declaration in listed
            )
            function.properties[f"{role} types"] = Property("operand", types)
        for directive, value in re.findall(r"(\.\w+) ?([^.]*)", directives):
            function.properties[directive] = Property("occupancy", value.strip() or "set")
        function.resources = _resources(function, reader.variables)


def _resources(function: Function, own: list[Symbol]) -> Resources:
    """Registers and spills are decided later, by ptxas."""
    used = {r.symbol for listed in function.listing.references.values() for r in listed if r.symbol}
    return Resources(
        local_memory=sum(symbol.size for symbol in own if symbol.space.startswith("local")),
        shared_memory=sum(symbol.size for symbol in {*own, *used} if symbol.kind == "shared"),
    )
