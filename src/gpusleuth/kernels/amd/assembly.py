"""Read the assembly that clang -S prints for an AMD GPU."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpusleuth.kernels.amd import linking, metadata, targets
from gpusleuth.kernels.directives import DataSection, SymbolTable
from gpusleuth.kernels.listing import LABEL, SYMBOL, Listing, SourceLine
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.kernels.model import Property, TextModule
from gpusleuth.kernels.symbols import Symbol

SIGNATURE = re.compile(r'^[ \t]*\.amdgcn_target[ \t]+"([^"]*)"', re.MULTILINE)

_CODE = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^";/]|/(?!/))*')
_METADATA = re.compile(r"^\s*\.amdgpu_metadata\b(.*?)\.end_amdgpu_metadata", re.DOTALL | re.M)
_RELOCATED = re.compile(r'("[^"]+"|[\w.$]+)@(\w+(?:@(?:lo|hi))?)([+-]\d+)?')
_FAR_LABEL = re.compile(r"\(([\w.$]+)-\.Lpost_getpc\d+\)")
_DATA_SECTIONS = (".data", ".bss", ".rodata", ".init_array", ".fini_array")
_DATA_IN_CODE = (".long", ".byte", ".short", ".quad")


@dataclass
class _Body:
    name: str
    texts: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    lines: dict[int, SourceLine] = field(default_factory=dict)
    has_ended: bool = False


def read(text: str, origin: str) -> Iterator[TextModule]:
    """A build for several architectures prints one after another."""
    found = list(SIGNATURE.finditer(text))
    for target, end in zip(found, [*(later.start() for later in found[1:]), None], strict=True):
        part = text[target.start() : end].partition("__CLANG_OFFLOAD_BUNDLE____END__")[0]
        module = TextModule("amdgcn", targets.from_triple(target[1]), origin)
        _Reader(module).read(part, first_line=text.count("\n", 0, target.start()) + 1)
        module.finish()
        yield module


class _Reader:
    def __init__(self, module: TextModule) -> None:
        self._module = module
        self._bodies: list[_Body] = []
        self._sections: dict[str, DataSection] = {}
        self._section: DataSection | None = None
        self._in_code = True
        self._function_names: set[str] = set()
        self._sizes: dict[str, int] = {}
        self._settings: dict[str, dict[str, Property]] = {}
        self._descriptor: str | None = None
        self._files: dict[str, str] = {}
        self._line: SourceLine | None = None
        self._table = SymbolTable()

    def read(self, text: str, first_line: int) -> None:
        block = _METADATA.search(text)
        for number, line in enumerate(
            text[: block.start() if block else None].split("\n"), first_line
        ):
            if code := (_CODE.match(line) or [""])[0].strip():
                self._take(code, number)
        is_cut = self._descriptor or (self._settings and ".amdhsa_" in text and not block)
        if is_cut or not all(body.has_ended for body in self._bodies):
            raise Malformed("it is truncated (a function, a descriptor or the metadata has no end)")
        self._define_symbols()
        entries = {str(entry.get(".name")): entry for entry in _kernels(block[1] if block else "")}
        for body in self._bodies:
            function = self._module.add(
                body.name, self._listing(body), is_kernel=body.name in entries
            )
            function.properties = self._settings.get(body.name, {})
            if entry := entries.get(body.name):
                function.properties |= metadata.metadata_properties(entry)
                function.resources = metadata.resources(self._module.arch, entry)

    def _take(self, code: str, number: int) -> None:
        word, rest = [*code.split(None, 1), ""][:2]
        body = self._bodies[-1] if self._bodies and not self._bodies[-1].has_ended else None
        if word.startswith(".") and not word.endswith(":") and self._take_directive(word, rest):
            return
        if not self._in_code:
            if self._section:
                self._section.take(code)
        elif word.endswith(":") and word[:-1].strip('"') in self._function_names:
            self._bodies.append(_Body(word[:-1].strip('"')))
        elif body and word.endswith(":"):
            body.labels[word[:-1]] = len(body.texts)
            if rest:
                self._take(rest, number)
        elif body and (not word.startswith(".") or word in _DATA_IN_CODE):
            if self._line:
                body.lines[len(body.texts)] = self._line
            body.texts.append(" ".join(code.replace(",", ", ").split()))
            body.numbers.append(number)

    def _take_directive(self, word: str, rest: str) -> bool:
        name, _, value = (part.strip().strip('"') for part in rest.partition(","))
        if word in (".text", ".data", ".bss", ".section"):
            self._switch_to(name if word == ".section" else word)
        elif word == ".type" and value == "@function":
            self._function_names.add(name)
        elif word == ".size":
            self._take_size(name, value)
        elif word in (".amdhsa_kernel", ".end_amdhsa_kernel"):
            self._descriptor = name or None
        elif self._descriptor:
            self._set(self._descriptor, word.lstrip("."), rest)
        elif word == ".set" and name.removeprefix(".L").rpartition(".")[0] in self._function_names:
            owner, _, figure = name.removeprefix(".L").rpartition(".")
            self._set(owner, figure, value)
        elif word == ".file" and (quoted := re.findall('"([^"]*)"', rest)):
            self._files[rest.split()[0]] = posixpath.join(*quoted[:2])
        elif word == ".loc":
            file, line = rest.split()[:2]
            self._line = SourceLine(self._files.get(file, ""), int(line)) if int(line) else None
        else:
            return False
        return True

    def _switch_to(self, name: str) -> None:
        self._in_code = name.startswith(".text")
        is_data = name.startswith(_DATA_SECTIONS)
        self._section = self._sections.setdefault(name, DataSection(name)) if is_data else None

    def _take_size(self, name: str, value: str) -> None:
        if self._bodies and self._bodies[-1].name == name:
            self._bodies[-1].has_ended = True
        elif value.isdigit():
            self._sizes[name] = int(value)

    def _set(self, owner: str, name: str, value: str) -> None:
        """Newer compilers write a figure as an expression in the names of functions."""
        value = re.sub(r"[\w.$]+(?=\.[a-z_]+\b)", "", value)
        self._settings.setdefault(owner, {})[name] = metadata.property_for(name, value)

    def _define_symbols(self) -> None:
        self._table.named = {body.name: Symbol(body.name, "function") for body in self._bodies}
        self._table.define(
            (section, "constant" if name.startswith(".rodata") else "global")
            for name, section in self._sections.items()
        )
        for symbol in self._table.named.values():
            symbol.size = self._sizes.get(symbol.name, symbol.size)
        self._module.symbols = [s for s in self._table.named.values() if s.kind != "external"]

    def _listing(self, body: _Body) -> Listing:
        texts, references = list(body.texts), {}
        branches: dict[int, tuple[int, ...]] = {}
        for index, text in enumerate(texts):
            mnemonic, _, operand = text.partition(" ")
            if operand in body.labels:
                texts[index], branches[index] = f"{mnemonic} {LABEL}", (body.labels[operand],)
            elif "getpc" in operand and (far := _FAR_LABEL.search(text)):
                texts[index], branches[index] = text.replace(far[0], LABEL), (body.labels[far[1]],)
            elif "@" in operand and (found := _RELOCATED.search(text)):
                texts[index] = text.replace(found[0], SYMBOL)
                references[index] = self._table.reference(found[1] + (found[3] or ""), found[2])
        listing = linking.link(texts, body.numbers, branches, references)
        listing.labels = {index: label for label, index in body.labels.items() if "BB" in label}
        listing.lines = body.lines
        return listing


def _kernels(block: str) -> list[dict[str, object]]:
    """The entries of `amdhsa.kernels`, from the two levels of YAML that the compiler prints."""
    entries: list[dict[str, object]] = []
    items: list[object] = []
    listed = re.search(r"^amdhsa\.kernels:(.*?)^\S", block, re.DOTALL | re.MULTILINE)
    rows = re.findall(
        r"^([ \t]*)(- )?(?:(\.\w+):)?[ \t]*(.*?)[ \t]*$", listed[1] if listed else "", re.M
    )
    rows = [
        (len(indent + dash), dash, key, value) for indent, dash, key, value in rows if key or value
    ]
    for depth, dash, key, value in rows:
        if depth <= rows[0][0]:
            entries += [{}] if dash else []
            items = []
            entries[-1][key] = value.strip("'\"") or items
        elif not key:
            items.append(int(value))
        elif dash:
            items.append({key: value})
        elif isinstance(items[-1], dict):
            items[-1][key] = value
    return entries
