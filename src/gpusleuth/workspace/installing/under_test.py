"""The environment under test in a slot: make it, and enter it."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from gpusleuth import process, storage, tools
from gpusleuth.workspace.installing import conda, downloads, inventory, uv
from gpusleuth.workspace.installing.installer import Installer, NotInstallable
from gpusleuth.workspace.installing.packages import Packages

#: Its folder in a slot, and the variable that names it.
FOLDER = "environment"
VARIABLE = "GPUSLEUTH_ENVIRONMENT"

#: Found further along PATH, these would test the user's own Python, or install into it.
_TIED_TO_A_PYTHON = {"pip": "pip", "pip3": "pip", "pytest": "pytest", "py.test": "pytest"}
_STAND_IN = """\
#!/bin/sh
{python} -c 'import {module}' 2>/dev/null && exec {python} -m {module} "$@"
echo "{module}: command not found in the environment under test. Add --with {module}" >&2
exit 127
"""
_LEADING_ELSEWHERE = ("PYTHONHOME", "UV_SYSTEM_PYTHON", "PIP_TARGET", "PIP_PREFIX", "PIP_USER")
_FIND_BUNDLED_PIP = (
    "import ensurepip, sysconfig; print(ensurepip.__path__[0] + '/_bundled'); "
    "print(sysconfig.get_config_var('WHEEL_PKG_DIR') or '/nowhere')"
)


def make(installer: Installer, packages: Packages, commands: str) -> None:
    """Always from nothing: removing a package can take files that another shares with it."""
    prefix = installer.folder / FOLDER
    storage.remove(prefix)
    with downloads.in_use():
        if packages.conda:
            conda.create(installer, packages, prefix)
        else:
            uv.create(installer, packages.sources, prefix)
        if packages.has_python_packages:
            try:
                uv.install(installer, packages, prefix)
            except NotInstallable as failure:
                uv.check_indexes(installer, packages, failure)
                raise
        if has_python(prefix) and re.search(r"(?<!uv )\bpip3?\s", commands):
            _add_pip(installer, packages, prefix)
    search_path = os.pathsep.join(_program_folders(prefix))
    words = sorted(set(re.findall(r"[\w+.-]+", commands)))
    programs = tuple(word for word in words if shutil.which(word, path=search_path))
    inventory.write(inventory.take(prefix, packages.subject, programs), installer.log)
    if has_python(prefix):
        _add_stand_ins(prefix)


def has_python(prefix: Path) -> bool:
    return (prefix / "bin" / "python").exists()


def entered(prefix: Path, env: Mapping[str, str]) -> dict[str, str]:
    """The variables that put commands into it. `env` is their whole environment."""
    search_path = os.pathsep.join([*_program_folders(prefix), env["PATH"]])
    added = {VARIABLE: str(prefix), "PATH": search_path}
    if has_python(prefix):
        added |= {name: process.UNSET for name in _LEADING_ELSEWHERE if name in env}
        added |= {"UV_PYTHON": str(prefix / "bin" / "python"), "PYTHONNOUSERSITE": "1"}
        # Or `uv run` would use the project's own environment, and change it.
        added |= {"UV_PROJECT_ENVIRONMENT": str(prefix), "UV_NO_SYNC": "1"}
    if not (prefix / "conda-meta").is_dir():
        return added | {"VIRTUAL_ENV": str(prefix)}
    added |= {"CONDA_PREFIX": str(prefix), "VIRTUAL_ENV": process.UNSET}
    return added | conda.activation(prefix, {**env, **added})


def _program_folders(prefix: Path) -> list[str]:
    """NVIDIA's wheels put nvcc and ptxas among the Python packages, and not in bin."""
    site = uv.site_packages(prefix)
    return [
        str(each) for each in (prefix / "bin", *sorted(site.glob("nvidia/*/bin") if site else ()))
    ]


def _add_pip(installer: Installer, packages: Packages, prefix: Path) -> None:
    """From Python's own copy, which needs no index."""
    python = prefix / "bin" / "python"
    if "pip" not in uv.metadata_folders(prefix):
        folders = process.capture([python, "-ISc", _FIND_BUNDLED_PIP], check=False).text
        wheels = [str(w) for each in folders.splitlines() for w in Path(each).glob("pip-*.whl")]
        uv.install_pins(installer, packages.sources, wheels[:1], python)


def _add_stand_ins(prefix: Path) -> None:
    python = shlex.quote(str(prefix / "bin" / "python"))
    for name, module in _TIED_TO_A_PYTHON.items():
        if not (script := prefix / "bin" / name).exists():
            script.write_text(_STAND_IN.format(python=python, module=module), encoding="utf-8")
            script.chmod(0o755)
    if not (prefix / "bin" / "uv").exists() and (program := tools.find("uv")):
        (prefix / "bin" / "uv").symlink_to(program)
