"""What can be told from the text of one statement: declarations, calls, and integer widths."""

import enum
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gpusleuth.review.gpu.outline import Statement, bracket_pairs, split_at_commas


class Width(enum.IntEnum):
    """In this order, so that an operation is as wide as its widest operand."""

    NARROW = 0
    UNKNOWN = 1
    #: An index type that the library or the caller chooses, such as `OffsetT`.
    CHOSEN = 2
    WIDE = 3
    NOT_AN_INTEGER = 4


_WIDE = r"u?int64(?:_t)?|s?size_t|ptrdiff_t|u?intptr_t|long|[iu]64|LongIndex"
_NARROW = r"u?int(?:32|16)?(?:_t)?|unsigned|short|[iu]32"
_CHOSEN = r"\w*(?:[iI]ndex|[iI]dx|[oO]ffset|[sS]ize)_?(?:[tT]|[tT]ype)|Index|Offset|Size"
_TYPES = {
    Width.NOT_AN_INTEGER: re.compile(r"[*]|\b(?:float|double|_*half\w*|bool)\b"),
    Width.WIDE: re.compile(rf"\b(?:{_WIDE})\b"),
    Width.NARROW: re.compile(rf"\b(?:{_NARROW})\b"),
    Width.CHOSEN: re.compile(rf"\b(?:{_CHOSEN})\b"),
}
_INTEGER = rf"(?:\w*::)*(?:(?:{_WIDE}|{_NARROW}|{_CHOSEN}|float|double)\b ?)+"
_CAST = re.compile(
    rf"\bstatic_cast ?<([\w: ]+)>|(?<![\w>])\( ?(?:const )?({_INTEGER})\)"
    rf"|(?<![\w:.])({_INTEGER})(?=[({{])"
)
_TOKEN = re.compile(r"@\d|\d[\w.']*|[A-Za-z_][\w:]*|->|<<<|>>>|<<|[-+*/%&|<>=!]=|&&|\S")
_DECLARATION = re.compile(
    r"(?!(?:return|else|delete|goto|throw|using|typedef)\b)"
    r"((?:[\w:]++(?:\(\d+\)|<[^;=]{0,300}?>(?:::\w+)*)?(?:[ *&]++|(?<=>))){1,9})"
    r"(?=[A-Za-z_]\w* ?(?:$|[=\[{(,]|:(?!:)))"
)
_DECLARATOR = re.compile(r"([ *&]*)(\w+) ?(\[.*?\](?!\[))? ?(?:[=:] ?(.*)|[({](.*)[)}])?")
_ALIAS = re.compile(r"using (?P<name>\w+) ?= ?(?P<type>[\w: ]+)$")
_TYPEDEF = re.compile(r"typedef (?P<type>[\w: ]+) (?P<name>\w+)$")
_CALL = re.compile(r"([A-Za-z_]\w*) ?(?:<(?!<)[^;(){}]{0,200}?> ?)?\(")
_NAME = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*+(?!::)(?>(?:(?:\.|->)\w+)*)")
_SIZE_CALL = re.compile(r"sizeof|(?:.*\.)?(?:size|numel|stride|nbytes)")
BUILT_IN = re.compile(r"(?:hip)?(?:[tT]hreadIdx|[bB]lockIdx|[bB]lockDim|[gG]ridDim)[._][xyz]")


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    value: str
    statement: Statement
    is_array: bool = False


@dataclass(frozen=True)
class Product:
    #: Without casts, so that the same product is known again when only its types have changed.
    factors: tuple[str, ...]
    text: str
    width: Width
    has_cast: bool


def width_of_type(name: str) -> Width:
    if "<" in name:
        return Width.UNKNOWN
    return next((width for width, words in _TYPES.items() if words.search(name)), Width.UNKNOWN)


def declared_by(statement: Statement) -> Iterator[Variable]:
    text = statement.text.partition(";")[0]
    if alias := _ALIAS.match(text) or _TYPEDEF.match(text):
        yield Variable(alias["name"], alias["type"], "", statement)
    is_head = statement.kind != "plain" and ";" not in statement.text
    if is_head or not (found := _DECLARATION.match(text)):
        return
    declarators = text[found.end() :]
    has_template = bool(re.search(r"\w<[\w:, *]+,[^;]*> ?[({:]", declarators))
    for piece in split_at_commas(declarators, in_declaration=has_template):
        if parts := _DECLARATOR.fullmatch(piece):
            kind, value = (found[1] + parts[1]).strip(), parts[4] or parts[5] or ""
            yield Variable(parts[2], kind, value, statement, bool(parts[3]))


@functools.lru_cache(maxsize=4096)
def names_in(text: str) -> tuple[str, ...]:
    """Values, with their members. Types in casts and functions that are called are left out."""
    plain = _CAST.sub(" ", re.sub(r"\bsizeof ?\([^()]*\)", "1", text))
    return tuple(
        name[0]
        for name in _NAME.finditer(plain)
        if "." in name[0] or "->" in name[0] or not _CALL.match(plain, name.start())
    )


def root_of(name: str) -> str:
    return re.split(r"\.|->", name)[0]


def calls_in(text: str) -> Iterator[tuple[str, list[str]]]:
    closing = bracket_pairs(text)
    for call in _CALL.finditer(text):
        listed = text[call.end() : closing.get(call.end() - 1, len(text))]
        yield call[1], [piece.strip() for piece in split_at_commas(listed) if piece.strip()]


def without_casts(text: str) -> str:
    return re.sub(r"[ (){}]|(?<=\d)[uUlL]+\b", "", _CAST.sub("", text))


@dataclass
class _Operand:
    text: str
    width: Width
    has_cast: bool = False


@dataclass
class Arithmetic:
    """The width of an expression, and of each multiplication in it."""

    expression: str
    width_of_name: Callable[[str], Width]
    products: list[Product] = field(default_factory=list)
    #: Those that are cast to 64 bits only after they are computed.
    widened: list[Product] = field(default_factory=list)

    def __post_init__(self) -> None:
        marked = _CAST.sub(self._mark_cast, self.expression)
        self._tokens = [*_TOKEN.findall(marked), ""][::-1]
        self.width = self._group(0).width

    def _mark_cast(self, cast: re.Match[str]) -> str:
        name = cast[1] or cast[2] or cast[3]
        aliased = self.width_of_name(name.strip().rpartition(":")[2])
        return f" @{width_of_type(name) if aliased == Width.UNKNOWN else aliased:d} "

    def _group(self, depth: int) -> _Operand:
        """Reads up to the closing bracket."""
        whole = _Operand("", Width.NARROW)
        term: list[_Operand] = []
        operator = written = ""
        while self._tokens[-1] not in ("", ")", "]", "}"):
            if not re.match(r"[\w@({\[]", self._tokens[-1]) or depth > 50:
                operator = self._tokens.pop()
                whole.text += f" {operator} "
                continue
            operand = self._operand(depth)
            if operator in ("*", "/", "%") and term:
                term, written = [*term, operand], f"{written} {operator} {operand.text}"
            else:
                term, written = [operand], operand.text
            if operator == "*" and len(term) > 1:
                factors = tuple(sorted(factor.text for factor in term))
                width = max(factor.width for factor in term)
                has_cast = any(factor.has_cast for factor in term)
                self.products.append(Product(factors, written, width, has_cast))
            whole.text += operand.text
            whole.width = max(whole.width, operand.width)
            whole.has_cast |= operand.has_cast
            operator = ""
        return whole

    def _bracketed(self, depth: int) -> _Operand:
        self._tokens.pop()
        inner = self._group(depth + 1)
        if self._tokens[-1]:
            self._tokens.pop()
        return inner

    def _operand(self, depth: int) -> _Operand:
        token = self._tokens[-1]
        if token in ("(", "{", "["):
            inner = self._bracketed(depth)
            if token != "[" and re.search(r" [-+?/%] ", inner.text):
                inner.text = f"({inner.text})"
            return inner
        if token in ("", ")", "]", "}"):
            return _Operand("", Width.UNKNOWN)
        self._tokens.pop()
        if token.startswith("@") and token[1:]:
            known, inner = len(self.products), self._operand(depth + 1)
            if int(token[1]) == Width.WIDE and inner.width == Width.NARROW:
                self.widened += self.products[known:]
            return _Operand(inner.text, Width(int(token[1])), has_cast=True)
        if token[0].isdigit():
            width = Width.WIDE if token[-1] in "lL" or token[-2:-1] in ("l", "L") else Width.NARROW
            return _Operand(token.rstrip("uUlL"), Width.NOT_AN_INTEGER if "." in token else width)
        return self._named(token, depth)

    def _named(self, name: str, depth: int) -> _Operand:
        width = Width.NARROW if BUILT_IN.match(name) else self.width_of_name(name)
        while (sign := self._tokens[-1]) in (".", "->", "(", "["):
            if sign in "([":
                width = Width.WIDE if _SIZE_CALL.fullmatch(name) else Width.UNKNOWN
                name += f"{sign}{self._bracketed(depth).text}{')' if sign == '(' else ']'}"
            else:
                name += self._tokens.pop() + (self._tokens.pop() if self._tokens[-1] else "")
                width = Width.NARROW if BUILT_IN.match(name) else self.width_of_name(name)
        return _Operand(name, width)
