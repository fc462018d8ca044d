"""Where pip is set to look for packages."""

import configparser
import os
from pathlib import Path

from gpusleuth.errors import InputError


def addresses(setting: str) -> list[str]:
    """`setting` is such as `index-url`. As in pip, a variable overrides the files."""
    if given := os.environ.get("PIP_" + setting.upper().replace("-", "_")):
        return given.split()
    parser = configparser.RawConfigParser()
    parser.optionxform = lambda name: name.lower().replace("_", "-")  # type: ignore[method-assign,assignment]
    for file in _files():
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            # The parser's own message quotes the line, which may hold a login.
            raise InputError(
                f"pip's settings in {file} cannot be read.", "`pip config list` says why."
            ) from None
    for section in ("install", "global"):
        if given := parser.get(section, setting, fallback=""):
            return given.split()
    return []


def _files() -> list[Path]:
    """A later file overrides an earlier one."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    folders = [*(Path(each, "pip") for each in shared), Path("/etc")]
    if not (named and os.path.exists(named)):
        own = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        folders += [Path.home() / ".pip", Path(own, "pip")]
    if active := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        folders.append(Path(active))
    return [*(folder / "pip.conf" for folder in folders), *([Path(named)] if named else [])]
