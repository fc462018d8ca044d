import pytest

from gpusleuth.testlog.commands.commandline import CommandLine
from gpusleuth.testlog.commands.selecting import without_selection


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("./t --seed {seed}", "./t --seed 7 'x {seed}'"),
        ("cd 'a b' && ./t 2>&1 | tee log", "cd 'a b' && ./t 'x {seed}' 2>&1 | tee log"),
        ("./prepare; python -m pytest; ./tidy", "./prepare; python -m pytest 'x {seed}'; ./tidy"),
        ('./t "a;b" $(nproc) || true # note', "./t \"a;b\" $(nproc) 'x {seed}' || true"),
    ],
)
def test_arguments_go_to_the_runner_and_stay_text(line, expected):
    assert CommandLine(line).render(["x {seed}"], seed="7") == expected


@pytest.mark.parametrize(
    ("runner", "line", "expected"),
    [
        ("pytest", "pytest -q tests a.py::b -k slow --seed 3", "pytest -q -k slow --seed 3"),
        (
            "pytest",
            "python -m pytest --ignore tests --gpu tests/",
            "python -m pytest --ignore tests --gpu",
        ),
        ("ctest", "ctest -R 'a|b' -L gpu", "ctest -L gpu"),
        ("gtest", "GTEST_FILTER=a ./t '--gtest_filter=b*' -v", "./t -v"),
        ("catch2", "./t [a],[b] -d yes", "./t -d yes"),
    ],
)
def test_the_users_own_selection_is_dropped(runner, line, expected):
    assert without_selection(runner, CommandLine(line)).text == expected
