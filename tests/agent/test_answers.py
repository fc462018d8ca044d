import os
import random
from pathlib import Path

import msgspec
import pytest
from jsonschema import validate

from gpusleuth.agent import answers, calls
from gpusleuth.agent.catalogue import TOOLS

FILE = Path("result.json")


def inflated(schema, definitions, rng, width):
    """A value of this schema with long lists and long strings that are costly to encode."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        options = [each for each in schema["anyOf"] if each.get("type") != "null"]
        return inflated(rng.choice(options), definitions, rng, width)
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if "prefixItems" in schema:
        return [inflated(each, definitions, rng, width) for each in schema["prefixItems"]]
    match schema["type"]:
        case "object":
            fields = schema.get("properties", {}).items()
            return {name: inflated(each, definitions, rng, width) for name, each in fields}
        case "array":
            return [inflated(schema["items"], definitions, rng, 4) for _ in range(width)]
        case "string":
            return rng.choice(["x", "\x1b", "é", "😀"]) * rng.choice([5, 900])
        case kind:
            return {"integer": 2**40, "number": 0.1, "boolean": True}[kind]


@pytest.mark.parametrize("command", sorted({tool.returns for tool in TOOLS}))
def test_the_largest_result_gives_a_small_answer_of_the_same_type(command):
    schema = answers.schema_for(command)
    result = inflated(schema, schema.get("$defs"), random.Random(command), width=40)
    for extra in answers.Extras.__struct_fields__:
        result.pop(extra, None)
    answer = answers.answer(result, 1, FILE, progress="é" * 1000)
    encoded = msgspec.json.encode(answer)
    assert len(encoded) <= answers.MAX_BYTES
    assert answer["shortened"]
    validate(msgspec.json.decode(encoded), schema)


def test_a_small_result_is_whole():
    result = {"status": "stable", "tests": [{"class": "stable"}]}
    assert answers.answer(result, 0, FILE) == {**result, "exit_status": 0, "result_file": str(FILE)}


def test_the_last_steps_of_a_bisect_are_kept():
    answer = answers.answer({"steps": list(range(10_000))}, 0, FILE)
    assert answer["steps"][-1] == 9999
    assert answer["shortened"] == (f"steps: {10_000 - len(answer['steps'])} items left out",)


def test_only_old_calls_are_forgotten(private_home):
    for name in ("old", "new"):
        (private_home / "mcp" / name).mkdir(parents=True)
    os.utime(private_home / "mcp" / "old", (0, 0))
    calls.forget_old_calls()
    assert [folder.name for folder in (private_home / "mcp").iterdir()] == ["new"]
