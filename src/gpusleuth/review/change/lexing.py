"""Tell code from comments and literals. Blanking keeps every offset, and needs no valid parse."""

import codecs
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

_FRAGMENTS = (".inl", ".ipp", ".tpp", ".tcc", ".txx", ".icc", ".cuinl", ".inc", ".def")
CPP_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".cuh", *_FRAGMENTS)
CPP_UNITS = (".c", ".cpp", ".cc", ".cxx", ".c++", ".C", ".cppm", ".ixx", ".cu", ".hip")
CPP = (*CPP_HEADERS, *CPP_UNITS)
#: Code that the rules for C++ are about, in a language that they cannot parse.
CPP_RELATIVES = (".m", ".mm", ".cl", ".metal", ".hlsl", ".glsl", ".comp", ".cuf")
_PROSE = (".md", ".rst", ".txt", ".html", ".dox", ".adoc", ".tex", ".patch", ".diff", ".test")
_CPP_LINE = re.compile(rb'^#[ \t]*(?:include[ \t]*[<"]|pragma once)|^__(?:global|device)__', re.M)

_STRING = rb'"(?>(?:[^"\\\n]++|\\\r\n|\\.)*)"?'
_SINGLE_QUOTED = rb"'(?>(?:[^'\\\n]++|\\.){0,200})'"
_SLASH_COMMENTS = rb"//[^\n]*|/\*.*?(?:\*/|\Z)"
_RAW_STRING = rb'"(?<=R")(?:(?<!\wR")|(?<=[uUL8]R"))([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)'
# After a digit, an apostrophe separates thousands.
_CHARACTER = rb"'(?:(?<!\w')|(?<=[uUL]')|(?<=u8'))(?:[^'\\\n]|\\.){1,10}'"
# A run of comment lines is one token, since most of a header's lines are comments.
_CONTINUED_COMMENT = rb"//(?>(?:[^\n\\]++|\\\r?\n|\\|\n[ \t]*+//)*)"
_TRIPLE_QUOTED = rb'"""(?:\\.|.)*?(?:"""|\Z)' + rb"|'''(?:\\.|.)*?(?:'''|\Z)"


def _lexer(*alternatives: bytes) -> re.Pattern[bytes]:
    return re.compile(b"|".join(alternatives), re.DOTALL)


_C_FAMILY = _lexer(_CONTINUED_COMMENT, _SLASH_COMMENTS, _RAW_STRING, _STRING, _CHARACTER)
_PYTHON = _lexer(rb"#[^\n]*", _TRIPLE_QUOTED, _STRING, _SINGLE_QUOTED)
_SHELL = _lexer(rb"#(?<!\S#)[^\n]*", _STRING, _SINGLE_QUOTED)
_CMAKE = _lexer(rb"#\[(=*)\[.*?(?:\]\1\]|\Z)|#[^\n]*", rb'"(?>(?:[^"\\]++|\\.)*)"?')
_GROOVY = _lexer(_SLASH_COMMENTS, _TRIPLE_QUOTED, _STRING, _SINGLE_QUOTED)
_BY_SUFFIX = {
    **dict.fromkeys(CPP, _C_FAMILY),
    **dict.fromkeys((".py", ".cfg", ".toml"), _PYTHON),
    **dict.fromkeys((".sh", ".bash", ".yml", ".yaml"), _SHELL),
    ".td": _lexer(_SLASH_COMMENTS, _STRING),
    ".mlir": _lexer(rb"//[^\n]*", _STRING),
    ".ll": _lexer(rb";[^\n]*", _STRING),
    ".cmake": _CMAKE,
    ".groovy": _GROOVY,
}
_BY_NAME = {"CMakeLists": _CMAKE, "Jenkinsfile": _GROOVY, "Dockerfile": _SHELL, "Makefile": _SHELL}
_TO_SPACES = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


@dataclass(frozen=True)
class Lexed:
    #: Without comments, and with every literal emptied.
    code: bytes
    uncommented: bytes
    comments: list[tuple[int, bytes]]


def blanked(text: bytes) -> bytes:
    return text.translate(_TO_SPACES)


def is_known_language(path: str) -> bool:
    return _lexer_for(path) is not None


def is_cpp(path: str, text: bytes) -> bool:
    """C counts. Under a name that says nothing, as a standard header's does, the text decides."""
    if is_known_language(path):
        return _lexer_for(path) is _C_FAMILY
    return not path.endswith((*CPP_RELATIVES, *_PROSE)) and bool(_CPP_LINE.search(text))


def lex(path: str, text: bytes) -> Lexed:
    if text.startswith(codecs.BOM_UTF8):
        text = b"   " + text[3:]
    lexer = _C_FAMILY if is_cpp(path, text) else _lexer_for(path)
    code, uncommented, comments = bytearray(text), bytearray(text), []
    for token in lexer.finditer(text) if lexer else ():
        start, end = token.span()
        code[start:end] = blank = blanked(token[0])
        if token[0][0] not in b"\"'":
            uncommented[start:end] = blank
            comments.append((start, token[0]))
        elif end - start > 1 and b"\n" not in token[0][:2]:
            code[start : start + 2] = b'""'
            if text[start - 1 : start] == b"R":
                code[start - 1] = ord(" ")
    return Lexed(bytes(code), bytes(uncommented), comments)


def _lexer_for(path: str) -> re.Pattern[bytes] | None:
    name = PurePosixPath(path.removesuffix(".in"))
    return _BY_SUFFIX.get(name.suffix) or _BY_NAME.get(name.name.partition(".")[0])
