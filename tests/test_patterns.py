"""The source's regular expressions must mean the same in every Python that is supported."""

import ast
import re
from pathlib import Path

import gpusleuth

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")


def test_no_group_is_repeated_possessively():
    """Python 3.11.2, which Debian 12 ships, can mismatch `(?:x)*+`. Write `(?>(?:x)*)`."""
    offending = [
        f"{path}:{node.lineno}"
        for path in Path(gpusleuth.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and POSSESSIVE_GROUP.search(str(node.value))
    ]
    assert offending == []
