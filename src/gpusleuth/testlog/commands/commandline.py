"""Change the options of the test runner inside a user's shell line, and leave the rest as typed."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from gpusleuth.formats import shell

SEED_FIELD = "{seed}"

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PROGRAMS = {"pytest": "pytest", "py.test": "pytest", "ctest": "ctest", "lit": "lit"}
_PROGRAM = re.compile(r"(?:llvm-)?(pytest|py\.test|ctest|lit)(?:-?[\d.]+|\.py)?")
_NEVER_A_RUNNER = re.compile(
    r"cd|pushd|popd|echo|printf|tee|true|false|exit|cat|grep|sed|awk|tail|head|rm|mkdir|touch|cp|mv"
    r"|sleep|export|source|set|unset|ulimit|test|done|fi|wait|[.:\[}]"
)


@dataclass(frozen=True)
class Word:
    text: str
    start: int
    end: int


class CommandLine:
    """`words` are those of the one command in the line that most likely runs the tests."""

    def __init__(self, text: str) -> None:
        # A comment would swallow whatever is put after the line.
        self.text = shell.without_comments(text).strip()
        commands = _commands(self.text)
        self.is_simple = len(commands) == 1
        self.words = max(reversed(commands), key=_likelihood, default=[])
        earlier = commands[: commands.index(self.words)] if commands else []
        #: Where each `cd` before that command goes.
        self.folders = [words[-1].text for words in earlier if words[0].text == "cd"]

    @property
    def named_runner(self) -> tuple[str, int] | None:
        """The runner that the command names, and the position of that word."""
        return _named_runner(self.words)

    @property
    def program(self) -> str:
        return next((w.text for w in self.words if not _ASSIGNMENT.match(w.text)), "")

    def has(self, *options: str) -> bool:
        return any(word.text.partition("=")[0] in options for word in self.words)

    def value_of(self, option: str) -> str | None:
        """The last one, given as `option=value` or as `option value`."""
        texts = [word.text for word in self.words]
        for position in reversed(range(len(texts))):
            name, equals, value = texts[position].partition("=")
            if name == option:
                return value if equals else "".join(texts[position + 1 : position + 2])
        return None

    def without(self, flags: Collection[str] = (), valued: Collection[str] = ()) -> "CommandLine":
        """Drop options. Those in `valued` take the next word along, unless they have a `=`."""

        def is_dropped(position: int) -> bool:
            name = self.words[position].text.partition("=")[0]
            follows_option = position > 0 and self.words[position - 1].text in valued
            return name in flags or name in valued or follows_option

        return self.without_words(is_dropped)

    def without_words(self, is_dropped: Callable[[int], bool]) -> "CommandLine":
        text = self.text
        for position, word in reversed(list(enumerate(self.words))):
            if is_dropped(position):
                text = text[: word.start].rstrip(" ") + text[word.end :]
        return self if text == self.text else CommandLine(text)

    def split(self, seed: str | None) -> tuple[str, str, str]:
        """What stands before the runner's command, that command, and the rest; `{seed}` filled."""
        start, end = (self.words[0].start, self.words[-1].end) if self.words else (0, 0)
        before, command, after = (
            part if seed is None else part.replace(SEED_FIELD, seed)
            for part in (self.text[:start], self.text[start:end], self.text[end:])
        )
        return before, command, after

    def render(
        self, arguments: Sequence[str] = (), env: Mapping[str, str] = {}, seed: str | None = None
    ) -> str:
        before, command, after = self.split(seed)
        line = " ".join([before + command, *map(shlex.quote, arguments)]) + after
        settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in env.items())
        if not settings:
            return line
        return (
            f"{settings} {line}"
            if self.is_simple and not before
            else f"(export {settings}; {line})"
        )


def _commands(text: str) -> list[list[Word]]:
    commands: list[list[Word]] = [[]]
    is_redirected = False
    for token in shell.tokens(text):
        if token["operator"]:
            commands.append([])
        elif token["word"] and not is_redirected:
            commands[-1].append(Word(shell.unquote(token[0]), *token.span()))
        is_redirected = bool(token["redirection"])
    return [words for words in commands if words]


def _named_runner(words: Sequence[Word]) -> tuple[str, int] | None:
    for position, word in enumerate(words):
        if not _ASSIGNMENT.match(word.text) and (
            named := _PROGRAM.fullmatch(PurePath(word.text).name)
        ):
            return _PROGRAMS[named[1]], position
    return None


def _likelihood(words: Sequence[Word]) -> tuple[bool, bool, bool]:
    program = next((word.text for word in words if not _ASSIGNMENT.match(word.text)), ":")
    has_hint = any(SEED_FIELD in word.text or "--gtest_" in word.text for word in words)
    return not _NEVER_A_RUNNER.fullmatch(program), _named_runner(words) is not None, has_hint
