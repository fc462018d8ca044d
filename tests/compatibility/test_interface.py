"""After adding to the interface, run `python tests/compatibility/interface.py`."""

from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import click
import msgspec
import pytest
from compatibility import interface

from gpusleuth.report.schema import schema_of


def test_nothing_released_was_removed_or_changed():
    assert interface.broken(interface.released(), interface.current()) == []


def test_less_may_be_required_but_not_more():
    one, none = {"api f requires ['a']"}, {"api f requires []"}
    assert (interface.broken(one, none), interface.broken(none, one)) == ([], [*none])


def of_options(*options):
    return set(interface.command_facts(click.Command("c", params=list(options))))


def of_fields(**fields):
    inner = msgspec.defstruct("Inner", fields.items())
    return set(interface.json_facts(schema_of(msgspec.defstruct("Outer", [("all", list[inner])]))))


def of_function(function):
    return set(interface.api_facts(SimpleNamespace(__all__=["f"], f=function)))


TOP = click.Option(["--top"], type=int, default=5)


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        ([TOP, click.Option(["--new"])], True),
        ([click.Option(["--top", "-t"], type=int, default=5)], True),
        ([], False),
        ([click.Option(["--top"], type=int, default=6)], False),
        ([click.Option(["--top"], is_flag=True)], False),
        ([TOP, click.Option(["--new"], required=True)], False),
    ],
)
def test_a_flag_may_only_be_added(options, is_kept):
    assert (of_options(TOP) <= of_options(*options)) == is_kept


@pytest.mark.parametrize(
    ("fields", "is_kept"),
    [
        ({"line": int, "side": Literal["a", "b", "c"], "new": str}, True),
        ({"side": Literal["a", "b"]}, False),
        ({"line": int | None, "side": Literal["a", "b"]}, False),
        ({"line": int, "side": Literal["a"]}, False),
    ],
)
def test_a_json_field_may_only_be_added(fields, is_kept):
    assert (of_fields(line=int, side=Literal["a", "b"]) <= of_fields(**fields)) == is_kept


def test_a_function_may_only_accept_more():
    def old(log: str, top: int = 5) -> int: ...
    def wider(log: str | Path, top: int = 5, *, new: bool = False) -> int: ...
    def renamed(file: str, top: int = 5) -> int: ...
    def moved(log: str, new: bool = False, top: int = 5) -> int: ...
    def demanding(log: str, top: int = 5, *, new: bool) -> int: ...
    def returning(log: str, top: int = 5) -> int | None: ...

    later = (wider, renamed, moved, demanding, returning)
    assert [each for each in later if of_function(old) <= of_function(each)] == [wider]
