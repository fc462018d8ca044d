"""The JSON schema of what each command prints with `--json`."""

import pkgutil
from typing import Any

Schema = dict[str, Any]

DIALECT = "https://json-schema.org/draft/2020-12/schema"

#: By name, so that `--help` and completion can list the commands without importing them.
RESULT_TYPES = {
    "bisect": ["bisect.result:BisectResult"],
    "bisect-reset": ["bisect.result:Removed"],
    "init": ["workspace.init:InitResult"],
    "tests": ["testlog.results:FoundTests"],
    "demo": ["bisect.result:BisectResult"],
    "diff": ["diff.result:DiffResult"],
    "logs": ["testlog.results:LogComparison", "testlog.results:LogSummary"],
    "flake": ["flake.results:FlakeReport"],
    "stale": ["stale.result:StaleResult"],
    "review": ["review.result:Answer"],
    "review-check": ["review.result:AnswerCheck"],
    "review-rules": ["review.result:RuleList"],
    "doctor": ["doctor:DoctorResult"],
}


def result_types(command: str) -> list[type]:
    return [pkgutil.resolve_name(f"gpusleuth.{name}") for name in RESULT_TYPES[command]]


def schema_of(*types: type) -> Schema:
    """An object of one of these types. Its own fields stand at the top, and not behind a `$ref`."""
    import msgspec

    references, definitions = msgspec.json.schema_components(types)
    shapes = [definitions.pop(each["$ref"].rpartition("/")[2]) for each in references]
    top = shapes[0] if len(shapes) == 1 else {"type": "object", "anyOf": shapes}
    return {"$schema": DIALECT, **top, **({"$defs": definitions} if definitions else {})}
