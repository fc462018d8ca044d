"""The base of every result: frozen, typed, and encoded as JSON just as it is."""

import msgspec


class Record(msgspec.Struct, frozen=True):
    """Holds `str`, `int`, `float`, containers and other records; no `Path`, no numpy scalar."""


class Result(Record, frozen=True, kw_only=True):
    """What a command returns."""

    schema: int = 1


def to_json(record: object) -> str:
    return msgspec.json.format(msgspec.json.encode(record), indent=2).decode()
