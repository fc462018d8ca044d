"""C-style casts. `(a) - b` and `(f)(x)` are casts only if the name is known to be a type."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Rule
from gpusleuth.review.rules.base import FileCheck, Spot

_BUILT_IN = rb"(?:unsigned|signed|char|short|int|long|float|double|bool|(?:std::)?\w+_t)\b"
_BUILT_IN_TYPE = re.compile(_BUILT_IN)
#: Finds the casts that the parser reads as something else, or loses to an error.
_PARENTHESISED = re.compile(
    rb"\(\s*(?:const\s+)?((?:%s ?)+|[A-Za-z_][\w:]*\b)(\s*\*+)?\s*\)\s*(?=[\w(\"~!*&+-])"
    rb"(?!const\b|override\b|noexcept\b|final\b|->|&&|!=|.=|and\b|or\b)" % _BUILT_IN
)
_BEFORE_AN_OPERAND = re.compile(rb"(?:[=(,+/%|^!~?{;-]|<<|&&|\s[<>*&:]|\breturn)\Z")
_OPERATOR_NAME = re.compile(rb"operator\s*\W{1,3}\Z")
_DECLARED_TYPE = re.compile(rb"(?:class|struct|enum|using|typename)\s+(\w+)\b(?!::)")
_QUALIFIERS = (b"const", b"override", b"noexcept", b"final")
_PLAIN_NAME = re.compile(rb"[\w:]+")
#: A pointer cannot be cast to these, so `static_cast` is sure to mean the same.
_NARROW = re.compile(rb"unsigned|(?:unsigned )?(?:int|short|char)|float|double|u?int(?:8|16|32)_t")


def c_style_casts(file: SourceFile, _: Rule) -> Iterator[Spot]:
    types = set(_DECLARED_TYPE.findall(file.syntax.code))
    parsed = {
        cast.start_byte: _as_static_cast(file, cast)
        for cast in file.syntax.everywhere("cast_expression")
        if _is_certain(file, cast, types)
    }
    for offset, suggestion in (dict.fromkeys(_unparsed(file, types)) | parsed).items():
        yield Spot(offset, suggestion)


def _is_type(name: bytes, types: set[bytes]) -> bool:
    return bool(_BUILT_IN_TYPE.match(name)) or name.rpartition(b":")[2] in types


def _is_certain(file: SourceFile, cast: Node, types: set[bytes]) -> bool:
    target = file.syntax.text(cast.child_by_field_name("type")).strip()
    operand = file.syntax.text(cast.child_by_field_name("value"))
    is_broken = any(child.type == "ERROR" or child.is_missing for child in cast.children)
    if target == b"void" or is_broken or operand in _QUALIFIERS or not operand:
        return False
    is_known = not _PLAIN_NAME.fullmatch(target) or _is_type(target, types)
    before = _before(file, cast.start_byte + 1)
    # Around a macro, the parser can take the arguments of `f(x) y` or `T<U>(x) y` for a cast.
    if re.search(rb"\w(?<!return)\(\Z", before):
        return False
    return is_known or not (operand[:1] in b"(*&+-[" or before.endswith(b">("))


def _before(file: SourceFile, offset: int) -> bytes:
    return file.syntax.code[max(offset - 200, 0) : offset].rstrip()[-16:]


def _unparsed(file: SourceFile, types: set[bytes]) -> Iterator[int]:
    for found in _PARENTHESISED.finditer(file.syntax.code):
        if found[2] or _is_type(found[1], types):
            before = _before(file, found.start())
            if _BEFORE_AN_OPERAND.search(before) and not _OPERATOR_NAME.search(before):
                yield found.start()


def _as_static_cast(file: SourceFile, cast: Node) -> bytes | None:
    target = file.syntax.text(cast.child_by_field_name("type"))
    value = cast.child_by_field_name("value")
    if value is None or cast.has_error or not _NARROW.fullmatch(target):
        return None
    if file.syntax.code[cast.end_byte : cast.end_byte + 80].lstrip()[:1] not in b";,)]}*/":
        return None  # The parser may have ended the operand too early.
    operand = file.text[value.start_byte : value.end_byte]
    if value.type != "parenthesized_expression":
        operand = b"(%s)" % operand
    spaced = b" " if _before(file, cast.start_byte + 1).endswith(b"return(") else b""
    fixed = b"%sstatic_cast<%s>%s" % (spaced, target, operand)
    return file.line_with(cast.start_byte, cast.end_byte, fixed)


CHECKS: dict[str, FileCheck] = {"c-style-cast": c_style_casts}
