import pytest
from jsonschema import Draft202012Validator, ValidationError, validate
from support import gpusleuth

from gpusleuth.cli.main import COMMANDS
from gpusleuth.report.schema import RESULT_TYPES, result_types, schema_of


def test_each_command_with_a_result_has_a_schema():
    assert set(COMMANDS) - set(RESULT_TYPES) == {"mcp", "schema"}


@pytest.mark.parametrize("command", RESULT_TYPES)
def test_a_schema_is_valid_and_demands_something(command):
    schema = schema_of(*result_types(command))
    Draft202012Validator.check_schema(schema)
    assert not Draft202012Validator(schema).is_valid({})


def test_real_output_fits_and_a_wrong_status_does_not(repo):
    good = repo.commit("Start")
    repo.commit("Break it", {"broken": ""})
    result = gpusleuth("bisect", "--good", good, "--test", "! ls broken", "--json", cwd=repo.root)
    schema = gpusleuth("schema", "bisect").json
    validate(result.json, schema)
    with pytest.raises(ValidationError):
        validate({**result.json, "status": "guessed"}, schema)


def test_an_unknown_command_gets_the_list():
    ran = gpusleuth("schema", "bisekt")
    assert ran.status == 2
    assert "'review-check'" in ran.stderr
