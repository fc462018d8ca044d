"""Tell the forms of an environment apart by their content, since users name files freely."""

import re
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages.sides import (
    conda_exports,
    folders,
    install_logs,
    json_lists,
    lists,
    locks,
)
from gpusleuth.spaces.packages.sides.side import Applies, Side
from gpusleuth.spaces.packages.sides.text import text_of
from gpusleuth.workspace.installing.logins import without_secrets


def read_side(given: str, applies: Applies) -> Side:
    side, path = Side(without_secrets(given)), Path(given)
    if path.is_dir():
        folders.read(side, path.resolve())
        return side
    if not path.exists() and not re.match(r"https?://", given):
        raise InputError(f"There is no file or folder {given}.", lists.WHAT_A_SIDE_IS)
    text = text_of(given)
    if locks.is_lock(text):
        locks.read(side, text, path.parent, applies)
    elif json_lists.is_json(text):
        json_lists.read(side, text)
    elif conda_exports.is_export(text):
        conda_exports.read(side, text, path.parent, applies)
    elif install_logs.is_log(text):
        install_logs.read(side, text, given)
    else:
        lists.read(side, text, path.parent, applies)
    if not (side.has_packages or side.variables):
        raise InputError(f"{side.name} shows no packages and no variables.", lists.WHAT_A_SIDE_IS)
    return side
