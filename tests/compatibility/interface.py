"""The released interface as a set of facts, each of which must stay true in every later release.

Run this file to add today's facts to the snapshot. It never takes one out.
"""

import ast
import dataclasses
import inspect
import json
import sys
import types
import typing
from pathlib import Path

import click
import msgspec
import yaml

from gpusleuth import api
from gpusleuth.agent.catalogue import TOOLS
from gpusleuth.cli.main import cli
from gpusleuth.report.schema import RESULT_TYPES, result_types, schema_of

SNAPSHOT = Path(__file__).with_name("interface.txt")
ACTION = Path(__file__).parents[2] / "action.yml"


def current():
    facts = {*command_facts(cli), *api_facts(api), *action_facts()}
    for command in RESULT_TYPES:
        for result in result_types(command):
            facts.add(f"cli gpusleuth {command} prints {result.__name__}")
            facts.update(_record_facts(result, result.__name__))
    for tool in TOOLS:
        schema = schema_of(tool.takes)
        facts.update(f"mcp {tool.name} {fact}" for fact in json_facts(schema))
        facts.add(f"mcp {tool.name} requires {sorted(schema['required'])}")
        facts.add(f"mcp {tool.name} returns {tool.returns}")
    return facts


def released():
    return set(SNAPSHOT.read_text().splitlines())


def broken(old, new):
    """The old facts that no longer hold. To require less than before breaks no caller."""
    required = dict(fact.split(" requires ") for fact in new if " requires " in fact)

    def requires_less(fact):
        name, _, names = fact.partition(" requires ")
        now = required.get(name)
        return now is not None and {*ast.literal_eval(now)} <= {*ast.literal_eval(names)}

    return sorted(fact for fact in old - new if not requires_less(fact))


def command_facts(command, name="cli gpusleuth"):
    """A new option is one more fact, but a new required one alters the fact of what is required."""
    yield f"{name} requires {sorted(each.opts[0] for each in command.params if each.required)}"
    operands = [each for each in command.params if isinstance(each, click.Argument)]
    spellings = [(f"argument {number}", each) for number, each in enumerate(operands, 1)]
    for option in (each for each in command.params if isinstance(each, click.Option)):
        spellings += [(flag, option) for flag in (*option.opts, *option.secondary_opts)]
    for spelling, parameter in spellings:
        yield from (f"{name} {spelling} {fact}" for fact in _parameter_facts(parameter))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from command_facts(command.get_command(context, word), f"{name} {word}")


def _parameter_facts(parameter):
    info = parameter.to_info_dict()
    # A path is text, whether or not click is told that it names a file.
    kind = {"Path": "String"}.get(info["type"]["param_type"], info["type"]["param_type"])
    yield "is a switch" if info.get("is_flag") else f"takes {kind.removesuffix('Range')}"
    if parameter.multiple or parameter.nargs == -1:
        yield "repeats"
    if info["default"] is not None and not info.get("is_flag"):
        yield f"defaults to {info['default']!r}"
    yield from (f"may be {choice!r}" for choice in info["type"].get("choices", ()))


def _record_facts(record, name):
    return json_facts(schema_of(record), path=f"json {name}")


def json_facts(schema, definitions=None, path=""):
    """By path, so that a record that is nested in another may be renamed."""
    definitions = definitions or schema.get("$defs")
    shapes = list(_alternatives(schema, definitions))
    if path:
        yield f"{path} is {' or '.join(sorted({each.get('type', 'enum') for each in shapes}))}"
    for shape in shapes:
        yield from (f"{path} may be {json.dumps(value)}" for value in shape.get("enum", ()))
        inner = {f".{name}": field for name, field in shape.get("properties", {}).items()}
        inner |= {f"[{n}]": item for n, item in enumerate(shape.get("prefixItems", ()))}
        inner |= {"[]": shape.get("items"), ".*": shape.get("additionalProperties")}
        for step, part in inner.items():
            if isinstance(part, dict):
                yield from json_facts(part, definitions, path + step)


def _alternatives(schema, definitions):
    if "$ref" in schema:
        yield definitions[schema["$ref"].rpartition("/")[2]]
    elif "anyOf" in schema:
        for each in schema["anyOf"]:
            yield from _alternatives(each, definitions)
    else:
        yield schema


def api_facts(module):
    for name in module.__all__:
        member = getattr(module, name)
        describe = _class_facts if inspect.isclass(member) else _function_facts
        yield from (f"api {name} {fact}" for fact in describe(member))
        if inspect.isclass(member) and issubclass(member, msgspec.Struct):
            yield from _record_facts(member, name)


def _function_facts(function):
    signature = inspect.signature(function, eval_str=True)
    named = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    yield f"requires {sorted(p.name for p in named if p.default is p.empty)}"
    yield f"returns {' | '.join(sorted(_type_names(signature.return_annotation)))}"
    for position, parameter in enumerate(named):
        yield from _accepted(parameter.name, parameter.annotation)
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{parameter.name} is at position {position}"
        if isinstance(parameter.default, str | int | float | tuple | None):
            yield f"{parameter.name} defaults to {parameter.default!r}"
    for rest in (p for p in signature.parameters.values() if p.kind == p.VAR_KEYWORD):
        (keywords,) = typing.get_args(rest.annotation)
        for keyword, annotation in typing.get_type_hints(keywords).items():
            yield from _accepted(keyword, annotation)


def _accepted(name, annotation):
    """A fact for each member of a union, since accepting more breaks no caller."""
    return (f"{name} accepts {each}" for each in _type_names(annotation))


def _type_names(annotation):
    """Without their modules, which are no part of the interface."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return [repr(value) for value in parts]
    if origin in (typing.Union, types.UnionType):
        return [name for part in parts for name in _type_names(part)]
    inner = ", ".join(" | ".join(_type_names(part)) for part in parts)
    return [getattr(annotation, "__name__", repr(annotation)) + (f"[{inner}]" if inner else "")]


def _class_facts(cls):
    yield from (f"is a {base.__name__}" for base in cls.__mro__ if issubclass(base, Exception))
    if dataclasses.is_dataclass(cls) or issubclass(cls, Exception):
        yield from (f"__init__ {fact}" for fact in _function_facts(cls.__init__))
    for name in (name for name in dir(cls) if not name.startswith("_")):
        if not hasattr(Exception, name):
            yield f"has {name}"
        if inspect.isfunction(method := getattr(cls, name)):
            yield from (f"{name} {fact}" for fact in _function_facts(method))


def action_facts():
    action = yaml.safe_load(ACTION.read_text())
    for name, given in action["inputs"].items():
        yield f"action input {name} defaults to {given.get('default')!r}"
    yield from (f"action output {name}" for name in action["outputs"])


if __name__ == "__main__":
    facts = current()
    if SNAPSHOT.exists() and (lost := broken(released(), facts)):
        sys.exit("\n".join(["These were released, and are no longer true:", *lost]))
    SNAPSHOT.write_text("".join(f"{fact}\n" for fact in sorted(facts)))
