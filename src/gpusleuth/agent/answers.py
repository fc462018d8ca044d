"""Fit a command's result into an answer that leaves an agent's context room for the work."""

import collections
from pathlib import Path
from typing import Any

import msgspec

from gpusleuth.records import Record
from gpusleuth.report.schema import Schema, result_types, schema_of

Json = dict[str, Any]

MAX_BYTES = 20_000

#: The items of a list and the characters of a string, tried in turn. No pair is ever split.
_LIMITS = ((200, 8000), (100, 8000), (50, 4000), (20, 4000), (10, 2000), (5, 1000), (3, 400))
_LAST_LIMITS = ((2, 60), (1, 60))
_CUT_MARK = "<cut>"


class Extras(Record, frozen=True, omit_defaults=True):
    """What an answer holds beside the command's own fields.

    `result_file` has the whole result, and `shortened` says which fields have less of it here.
    `progress` is the last that a bisect printed, until it ends.
    """

    exit_status: int
    result_file: str
    shortened: tuple[str, ...] = ()
    progress: str | None = None


def schema_for(command: str) -> Schema:
    schema, extras = schema_of(*result_types(command)), schema_of(Extras)
    return schema | {
        "properties": schema.get("properties", {}) | extras["properties"],
        "required": schema.get("required", []) + extras["required"],
    }


def answer(result: Json, exit_status: int, file: Path, progress: str | None = None) -> Json:
    """At most `MAX_BYTES` as JSON. `file` holds the whole of `result`."""

    def with_extras(shown: Json, notes: tuple[str, ...] = ()) -> Json:
        extras: Json = msgspec.to_builtins(Extras(exit_status, str(file), notes, progress))
        return shown | extras

    fitted = with_extras(result)
    for items, characters in (*_LIMITS, *_LAST_LIMITS):
        if len(msgspec.json.encode(fitted)) <= MAX_BYTES:
            break
        cutter = _Cutter(items, characters)
        fitted = with_extras(cutter.cut(result, ""), cutter.notes())
    return fitted


class _Cutter:
    def __init__(self, items: int, characters: int) -> None:
        self._items = items
        self._characters = characters
        self._left_out: collections.Counter[tuple[str, str]] = collections.Counter()

    def cut(self, value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {key: self.cut(v, f"{field}.{key}".lstrip(".")) for key, v in value.items()}
        if isinstance(value, list):
            return [self.cut(item, field) for item in self._chosen(value, field)]
        if isinstance(value, str) and len(value) > self._characters:
            self._left_out[field, "characters"] += len(value) - self._characters
            return value[: self._characters] + _CUT_MARK
        return value

    def notes(self) -> tuple[str, ...]:
        counted = (+self._left_out).items()
        return tuple(f"{field}: {number} {what} left out" for (field, what), number in counted)

    def _chosen(self, items: list[Any], field: str) -> list[Any]:
        if len(items) == 2 and not any(isinstance(item, dict | list) for item in items):
            return items
        # A region's `diff` is its rows as text.
        wanted = [] if field.endswith("regions.rows") else items
        eventful = [item for item in wanted if not _is_uneventful(item)]
        self._left_out[field, "unchanged or stable items"] += len(wanted) - len(eventful)
        # How a bisect ends says more than how it began.
        kept = eventful[-self._items :] if field == "steps" else eventful[: self._items]
        self._left_out[field, "items"] += len(items) - len(wanted) + len(eventful) - len(kept)
        return kept


def _is_uneventful(item: Any) -> bool:
    """An unchanged kernel or a stable test, which must not crowd out the one that matters."""
    return isinstance(item, dict) and (
        item.get("status") in ("identical", "noise") or item.get("class") == "stable"
    )
