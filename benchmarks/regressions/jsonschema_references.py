"""Print the CPU time that it takes to validate against a schema that uses `$ref`."""

import time

import jsonschema

kinds = {f"kind{n}": {"type": "object", "properties": {"n": {"minimum": n}}} for n in range(40)}
validator = jsonschema.Draft4Validator(
    {"definitions": kinds, "items": {"$ref": "#/definitions/kind0"}}
)
started = time.process_time()
validator.validate([{"n": 1}] * 300)
print(f"milliseconds: {1000 * (time.process_time() - started):.2f}")
