"""Whatever the skills, the docs and the help tell a reader to type must exist."""

import re

import click
import pytest
from cli.parsing import ROOT, all_commands, flags_of, invocations, parse

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("src/**/SKILL.md")]
COMMANDS = dict(all_commands())
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)

every_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda p: str(p.relative_to(ROOT)))


def scripts_in(text):
    """Shell blocks whole; of any other block, the lines after a prompt."""
    for language, body in FENCE.findall(text):
        is_shell = language in ("sh", "bash", "shell")
        yield body if is_shell else "\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", body, re.M))


def faults_in(script):
    for arguments in invocations(script):
        try:
            # With no arguments, it is asked for its completion script.
            parse(arguments or ["--help"])
        except click.UsageError as error:
            yield f"gpusleuth {' '.join(arguments)}: {error.format_message()}"


def unknown_in(mention):
    """A mention in a sentence may leave out arguments, but its command and flags must exist."""
    words = re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", mention).split()[1:]
    path = max((path for path in COMMANDS if tuple(words[: len(path)]) == path), key=len)
    following = words[len(path) : len(path) + 1]
    if isinstance(COMMANDS[path], click.Group):
        yield from (word for word in following if re.fullmatch("[a-z]+", word))
    named = re.findall(r"(?<![\w-])--[a-z][\w-]*", " ".join(words))
    yield from set(named) - flags_of(COMMANDS[path])


@every_page
def test_each_command_in_a_block_parses(page):
    assert [fault for script in scripts_in(page.read_text()) for fault in faults_in(script)] == []


@every_page
def test_each_command_in_a_sentence_exists(page):
    spans = re.findall(r"`([^`]+)`", FENCE.sub("", page.read_text()))
    mentions = [span for span in spans if span.split()[:1] == ["gpusleuth"]]
    assert [(mention, word) for mention in mentions for word in unknown_in(mention)] == []


@pytest.mark.parametrize("path", COMMANDS, ids=lambda path: "-".join(("gpusleuth", *path)))
def test_help_ends_with_an_example_of_that_command(path):
    command = COMMANDS[path]
    _, heading, example = command.get_help(click.Context(command)).rpartition("Example:\n")
    shown = list(invocations(example))
    assert heading
    assert len(shown) == len(example.replace("\\\n", " ").splitlines())
    assert all(tuple(arguments[: len(path)]) == path for arguments in shown)
    assert list(faults_in(example)) == []


@pytest.mark.parametrize(
    "line",
    [
        "gpusleuth bisekt --good v1",
        "gpusleuth bisect --god v1",
        "gpusleuth bisect mark maybe",
        "gpusleuth bisect status one two",
        "$ X=1 .venv/bin/gpusleuth flake \\\n --runs 3 # no test",
        "ctest 2>&1 | python -m gpusleuth logs - --seed 3 > out",
        'cd "$(gpusleuth mcp --plugin)"',
        "uvx --from . gpusleuth demo --fast",
    ],
)
def test_a_wrong_command_is_noticed(line):
    assert len(list(faults_in(line))) == 1


def test_a_wrong_mention_is_noticed():
    assert list(unknown_in("gpusleuth bisect undo")) == ["undo"]
    assert list(unknown_in("gpusleuth stale DIR --repair")) == ["--repair"]
