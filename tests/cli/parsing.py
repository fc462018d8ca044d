"""Find gpusleuth's command lines in shell text, and parse them without running them."""

import itertools
import re
import shlex
from pathlib import Path
from unittest import mock

import click

from gpusleuth.cli.main import cli

ROOT = Path(__file__).parents[2]

_LAUNCHERS = ("uv", "uvx", "pipx")
_OPERATOR = re.compile(r"[();<>|&]+")


def all_commands(command=cli, path=()):
    """Each command, with the words that lead to it."""
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from all_commands(command.get_command(context, name), (*path, name))


def flags_of(command):
    options = (each for each in command.params if isinstance(each, click.Option))
    return {"--help", *(flag for each in options for flag in (*each.opts, *each.secondary_opts))}


def invocations(script):
    """The arguments of each call of gpusleuth in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        if "gpusleuth" not in line:
            continue
        for inner in re.findall(r'"\$\(([^()]*)\)', line):
            yield from invocations(inner)
        lexer = shlex.shlex(re.sub(r" \d>", " >", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, words in itertools.groupby(lexer, key=lambda word: bool(_OPERATOR.fullmatch(word))):
            yield from _invocation(list(words))


def _invocation(words):
    while words and re.match(r"\w+=|\$$", words[0]):
        words.pop(0)
    for index, word in reversed(list(enumerate(words))):
        is_run = index == 0 or words[index - 1] in ("-m", "--")
        is_launched = words[0] in _LAUNCHERS and "install" not in words
        if word.rpartition("/")[2] == "gpusleuth" and (is_run or is_launched):
            yield words[index + 1 :]
            return


def parse(arguments, command=cli, parent=None):
    """Raises `click.UsageError` as the command line would, but that files need not exist."""
    try:
        with mock.patch.object(click.Path, "convert", lambda _, value, *__: value):
            context = command.make_context(command.name, list(arguments), parent)
    except click.exceptions.Exit:
        return
    if isinstance(command, click.Group) and (rest := [*context._protected_args, *context.args]):
        _, subcommand, rest = command.resolve_command(context, rest)
        parse(rest, subcommand, context)
