import msgspec
import pytest
from cli.parsing import parse

from gpusleuth.agent import arguments
from gpusleuth.agent.catalogue import TOOLS

COMMAND_OF = {
    "bisect_start": ["bisect"],
    "bisect_cancel": ["bisect", "stop"],
    "diff_revisions": ["diff"],
    "stale_audit": ["stale"],
    "review_rules": ["review"],
    "review_check": ["review"],
}


def sample_of(kind):
    match kind:
        case msgspec.inspect.Metadata():
            return sample_of(kind.type)
        case msgspec.inspect.UnionType():
            return sample_of(kind.types[0])
        case msgspec.inspect.LiteralType():
            return kind.values[0]
        case msgspec.inspect.VarTupleType():
            return ("a", "b")
        case msgspec.inspect.BoolType():
            return True
        case _:
            return "2"


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.name)
def test_every_argument_reaches_the_command_line(tool):
    fields = msgspec.inspect.type_info(tool.takes).fields
    words = tool.takes(**{field.name: sample_of(field.type) for field in fields}).words()
    parse([*COMMAND_OF.get(tool.name, tool.name.split("_")), *words])
    assert len(words) >= len(fields) - len(("repo", *tool.takes.not_passed))


def test_a_value_cannot_become_an_option_and_zero_is_a_value():
    given = arguments.DiffFiles(before="--dumps=x", after="b", kernel=("--ptx",), top=0)
    assert given.words() == ["--kernel=--ptx", "--top=0", "--", "--dumps=x", "b"]
