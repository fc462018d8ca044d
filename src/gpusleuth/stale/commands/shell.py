"""The programs that a rule's shell line runs, found without running anything."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpusleuth.formats.paths import absolute, name_of
from gpusleuth.formats.shell import is_computed, tokens, unquote

MAX_NESTING = 8
SHELLS = frozenset({"sh", "bash", "dash"})

_SPECIAL = re.compile(r"""['"\\$`*?]""")
_ASSIGNMENT = re.compile(r"\w+=")
#: Words after which the rest of the line is a command of its own.
_PREFIXES = {"if", "then", "else", "elif", "fi", "do", "done", "!", "{", "}", "exec", "env", "nice"}
CACHES = frozenset({"ccache", "sccache", "buildcache"})
_LAUNCHERS = CACHES | {"distcc", "icecc"}


@dataclass
class Invocation:
    cwd: str
    words: list[str] = field(default_factory=list)
    redirected_in: list[str] = field(default_factory=list)
    redirected_out: list[str] = field(default_factory=list)
    #: The shell computes some of its words, so that they cannot be known beforehand.
    computed: bool = False
    #: The compiler caches and the like that stood before the program.
    launchers: list[str] = field(default_factory=list)
    #: The assignments that stood before it.
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def program(self) -> str:
        return name_of(self.words[0]) if self.words else ":"

    @property
    def arguments(self) -> list[str]:
        return self.words[1:]


def in_turn(commands: Sequence[str]) -> str:
    """One line that runs each command in a shell of its own, as Make does."""
    return commands[0] if len(commands) == 1 else " && ".join(f"( {c}\n)" for c in commands)


def split_words(text: str) -> list[str]:
    return [unquote(t[0]) for t in tokens(text, enter_substitutions=True) if t["word"]]


def invocations(command: str, cwd: str, depth: int = 0) -> Iterator[Invocation]:
    folders = [cwd]
    current, redirect = Invocation(cwd), ""
    for token in tokens(command + "\n", enter_substitutions=True):
        kind, text = token.lastgroup, token[0]
        if kind == "redirection":
            redirect = text
        elif kind == "word":
            _add_word(current, text, redirect)
            redirect = ""
        elif kind == "operator":
            _drop_prefixes(current)
            if current.program == "cd" and current.arguments and not current.computed:
                folders[-1] = absolute(folders[-1], current.words[-1])
            elif current.words or current.redirected_out:
                yield from _unwrapped(current, depth)
            if text == "(":
                folders.append(folders[-1])
            elif text == ")" and len(folders) > 1:
                folders.pop()
            current = Invocation(folders[-1])


def without_launchers(command: str) -> str:
    """The line with each compiler run directly. ccache stays, since it may rewrite paths."""
    named = {word for call in invocations(command, "/") for word in call.launchers}
    for token in reversed(list(tokens(command))):
        if (word := unquote(token[0])) in named and name_of(word) != "ccache":
            command = command[: token.start()] + command[token.end() :]
    return command


def _add_word(invocation: Invocation, text: str, redirect: str) -> None:
    if _SPECIAL.search(text):
        invocation.computed |= is_computed(text)
        text = unquote(text)
    if not redirect:
        invocation.words.append(text)
    elif redirect == "<":
        invocation.redirected_in.append(absolute(invocation.cwd, text))
    elif redirect.endswith(">"):
        invocation.redirected_out.append(absolute(invocation.cwd, text))


def _drop_prefixes(invocation: Invocation) -> None:
    words = invocation.words
    while words:
        if words[1:3] == ["-E", "chdir"] and len(words) > 3:
            invocation.cwd = absolute(invocation.cwd, words[3])
            del words[:4]
        elif words[1:3] in (["-E", "env"], ["-E", "time"]):
            del words[:3]
        elif _ASSIGNMENT.match(words[0]):
            name, _, value = words.pop(0).partition("=")
            invocation.variables[name] = value
        elif name_of(words[0]) in _LAUNCHERS:
            invocation.launchers.append(words.pop(0))
        elif name_of(words[0]) in _PREFIXES:
            del words[0]
        else:
            return


def _unwrapped(invocation: Invocation, depth: int) -> Iterator[Invocation]:
    arguments = invocation.arguments
    inline = invocation.program in SHELLS and len(arguments) == 2 and arguments[0] == "-c"
    if inline and depth < MAX_NESTING:
        yield from invocations(arguments[1], invocation.cwd, depth + 1)
        invocation.words = []
    yield invocation
