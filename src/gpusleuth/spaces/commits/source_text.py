"""A source file as far as ranking needs it: its code without comments, and its functions."""

import re
from collections.abc import Iterable
from functools import cached_property

from gpusleuth.formats.patches import split_lines
from gpusleuth.git import Repository
from gpusleuth.review.change import lexing

IDENTIFIER = re.compile(r"[A-Za-z_]\w{2,}")

_LARGEST_LEXED = 2 << 20
_DOCSTRING = re.compile(rb'(?ms)(?:\A\s*|(?<=:\n)[ \t]*)r?""".*?"""')
_CALLED = re.compile(r"([A-Za-z_]\w*)\s*\(")
_NOT_A_DEFINITION = re.compile(
    r"\s*(?:[#:,)}]|(?:if|else|elif|for|while|do|switch|case|catch|return|with|except)\b)"
)
_SCOPE = re.compile(r"\s*(?:(?:inline )?namespace\b|class\b|template\s*<.*>$|struct [^(]*$|$)")
_MACRO = re.compile(r"\s*#\s*define\s+(\w+)")
_MOST_HEADING_LINES = 12


class SourceText:
    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content

    @cached_property
    def code(self) -> list[str]:
        """Line for line, with comments blanked."""
        text = self.content
        if len(text) <= _LARGEST_LEXED:
            text = lexing.lex(self.path, text).uncommented
            if self.path.endswith(".py"):
                text = _DOCSTRING.sub(lambda found: lexing.blanked(found[0]), text)
        return [line.decode(errors="replace").rstrip() for line in split_lines(text)]

    @cached_property
    def owners(self) -> list[str]:
        """For each line, the function or macro that it belongs to. Indentation decides."""
        owners, name, depth, body_start = [], "", 0, 0
        is_in_macro = False
        for index, line in enumerate(self.code):
            indent = len(line) - len(line.lstrip())
            is_statement = bool(line) and not re.match(r"\s*(?:[#{]|\w+:$)", line)
            has_left = is_statement and indent <= depth and index > body_start
            is_closing = line.lstrip().startswith("}")
            if has_left and not is_closing:
                name = ""
            if is_in_macro and not self.code[index - 1].endswith("\\"):
                name, is_in_macro = "", False
            if not name and (defined := self._definition_at(index)):
                (name, body_start), depth = defined, indent
                is_in_macro = _MACRO.match(line) is not None
            owners.append(name)
            if has_left and is_closing:
                name = ""
        return owners

    def names_used(self) -> dict[str, set[str]]:
        """By function."""
        used: dict[str, set[str]] = {}
        for owner, line in zip(self.owners, self.code, strict=True):
            if owner:
                used.setdefault(owner, set()).update(IDENTIFIER.findall(line))
        return used

    def _definition_at(self, index: int) -> tuple[str, int] | None:
        """Its name, and the last line of its heading."""
        line = self.code[index]
        if macro := _MACRO.match(line):
            return macro[1], index
        if not _CALLED.search(line) or _NOT_A_DEFINITION.match(line):
            return None
        if self.path.endswith(".py"):
            is_definition = bool(re.match(r"\s*(?:async )?def ", line))
            opening = r":$"
        else:
            is_definition, opening = True, r"\{"
        for last, text in enumerate(self.code[index : index + _MOST_HEADING_LINES], index):
            if _SCOPE.match(text):
                break
            if is_definition and re.search(opening, text):
                called = _CALLED.findall(" ".join(self.code[index : last + 1]))
                # Attributes and export macros come first, in capitals or with underscores.
                plain = (name for name in called if not name.isupper() and name[:2] != "__")
                return next(plain, called[0]), last
            # C of the old style declares its parameters after the parenthesis.
            if text.endswith(";") and (last == index or text.endswith(");")):
                break
        return None


def read_blobs(repository: Repository, names: Iterable[str]) -> dict[str, bytes]:
    """By id, or by `REV:PATH`. Those that do not exist are left out."""
    wanted = [name for name in dict.fromkeys(names) if name.isprintable()]
    output = repository.run("cat-file", "--batch", stdin="\n".join(wanted).encode()).stdout
    found, start = {}, 0
    for name in wanted:
        end = output.index(b"\n", start)
        last_word, start = output[start:end].split()[-1], end + 1
        if last_word.isdigit():
            found[name] = output[start : start + int(last_word)]
            start += int(last_word) + 1
    return found
