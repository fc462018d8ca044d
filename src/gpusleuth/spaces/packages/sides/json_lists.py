"""`pip list --format json`, and the `list --json` of conda, mamba and micromamba."""

import json
import re

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages.sides import conda_exports
from gpusleuth.spaces.packages.sides.lists import WHAT_A_SIDE_IS
from gpusleuth.spaces.packages.sides.side import Side
from gpusleuth.workspace.installing.logins import without_logins


def is_json(text: str) -> bool:
    return re.match(r'\s*(\[\s*)?\{\s*"(name|base_url|log_history|packages)"', text) is not None


def read(side: Side, text: str) -> None:
    """A notice may follow the JSON."""
    try:
        listed = json.JSONDecoder().raw_decode(without_logins(text).lstrip())[0]
        for package in listed["packages"] if isinstance(listed, dict) else listed:
            name, version = package["name"], package["version"]
            if "build_string" in package:
                side.is_complete = True
                conda_exports.add(side, package["channel"], name, version, package["build_string"])
            else:
                side.add_release(name, version)
    except (ValueError, KeyError, TypeError):
        problem = f"{side.name} is JSON, but not what `pip list` or `conda list` prints."
        raise InputError(problem, WHAT_A_SIDE_IS) from None
