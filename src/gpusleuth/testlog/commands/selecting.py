"""How each runner is told to run just the named tests."""

import re
from collections.abc import Sequence

from gpusleuth.testlog.commands.commandline import CommandLine


def arguments(runner: str, names: Sequence[str]) -> list[str]:
    match runner:
        case "gtest":
            return [f"--gtest_filter={':'.join(names)}"]
        case "catch2":
            return [",".join(map(catch2_spec, names))]
        case "doctest":
            return ["--test-case=" + ",".join(name.replace(",", r"\,") for name in names)]
        case "unittest":
            return [name.removesuffix(".*").removeprefix("__main__.") for name in names]
        case "test-backend-ops":
            return ["-o", ",".join(dict.fromkeys(name.partition("(")[0] for name in names))]
        case "ctest":
            return ["-R", exact_regex(names)]
        case "lit":
            return ["--filter", exact_regex(names)]
    return list(names)


def catch2_spec(name: str) -> str:
    return re.sub(r'[\\,\[\]"]|^[~-]', r"\\\g<0>", name)


def exact_regex(names: Sequence[str]) -> str:
    """In the syntax that CTest's regular expressions share with Python's."""
    escaped = (re.sub(r"[][\\^$.|?*+(){}]", r"\\\g<0>", name) for name in names)
    return f"^({'|'.join(escaped)})$"


def without_selection(runner: str, command: CommandLine) -> CommandLine:
    """Drop the user's own choice of tests, which the runner would add to ours."""
    match runner:
        case "gtest":
            return command.without(["--gtest_filter", "GTEST_FILTER"])
        case "ctest":
            return command.without(["--rerun-failed"], ["-R", "--tests-regex", "-I"])
        case "doctest":
            return command.without(["--test-case", "-tc"])
        case "test-backend-ops":
            return command.without(valued=["-o"])
        case "unittest" if command.has("unittest"):
            first = [word.text for word in command.words].index("unittest") + 1
            plain = ("-v", "-q", "-b", "-f", "--verbose", "--buffer")
            return command.without_words(
                lambda at: at >= first and command.words[at].text not in plain
            )
        case "bazel":
            return command.without_words(
                lambda at: bool(re.match(r"//|:|\.\.\.", command.words[at].text))
            )
        case "lit":
            return command.without(valued=["--filter"])
        case "pytest" if command.named_runner:
            first = command.named_runner[1] + 1
            return command.without_words(lambda at: at >= first and _is_pytest_path(command, at))
        case "catch2":
            return command.without_words(lambda at: _is_catch2_spec(command, at))
    return command


_PYTEST_FLAG = re.compile(r"-[qvxsl]+|-[a-zA-Z]\S+|--\S+=.*|--(?:verbose|quiet|exitfirst|no-\S+)")
_PYTEST_PATH_OPTIONS = ("-c", "-k", "-m", "-p", "--rootdir", "--ignore", "--deselect", "--cov")


def _is_pytest_path(command: CommandLine, position: int) -> bool:
    word, previous = command.words[position].text, command.words[position - 1].text
    if word.startswith("-") or previous in _PYTEST_PATH_OPTIONS:
        return False
    # After an option that a plugin defines, only its looks tell a path from a value.
    may_be_value = previous.startswith("-") and not _PYTEST_FLAG.fullmatch(previous)
    return not may_be_value or bool(re.search(r"\.py(?:$|::)|(?:^|/)tests?/?$", word))


def _is_catch2_spec(command: CommandLine, position: int) -> bool:
    """Catch2 takes several specs as "and", which is harmless, but a comma as "or"."""
    word, previous = command.words[position].text, command.words[position - 1].text
    is_argument = position > 0 and not re.match(r"-|\w+=", word) and not previous.startswith("-")
    return is_argument and "," in word
