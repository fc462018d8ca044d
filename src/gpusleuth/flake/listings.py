"""Read the list of tests that a runner prints when asked to run none."""

import html
import re

#: Catch2 2 and 3 list their tests under different options, so both are asked, with this between.
CATCH2_DIVIDER = "gpusleuth-catch2-version-2"

_ONE_PER_LINE = {
    "ctest": r"(?m)^ +Test +#\d+: (.+?)(?: \(Disabled\))?$",
    "lit": r"(?m)^  (\S.* :: .+)$",
    "pytest": r"(?m)^(\S.*\.py::.+)$",
}


def names_in(text: str, runner: str | None) -> list[str]:
    if runner == "gtest":
        return _gtest_names(text)
    if runner == "catch2":
        third, _, second = text.partition(f"{CATCH2_DIVIDER}\n")
        names = [html.unescape(name) for name in re.findall("<Name>(.*)</Name>", third)]
        return names or second.splitlines()
    return re.findall(_ONE_PER_LINE[runner], text) if runner in _ONE_PER_LINE else []


def _gtest_names(text: str) -> list[str]:
    suite, names = None, []
    for line in text.splitlines():
        if heading := re.match(r"(\S+\.)(?:  #|$)", line):
            suite = heading[1]
        elif suite and (test := re.match(r"  (\S+)(?:  #|$)", line)):
            names.append(suite + test[1])
    return names
