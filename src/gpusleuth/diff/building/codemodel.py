"""Ask CMake's file API which files a target makes."""

import shlex
from pathlib import Path

import msgspec

_API = ".cmake/api/v1"
_LINKED = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")
_LINKED_IN = ("STATIC_LIBRARY", "OBJECT_LIBRARY")


class _Link(msgspec.Struct, rename="camel"):
    id: str = ""
    path: str = ""
    json_file: str = ""


class _Configuration(msgspec.Struct):
    targets: list[_Link]


class _Codemodel(msgspec.Struct):
    configurations: list[_Configuration]


class _Target(msgspec.Struct):
    id: str
    name: str
    type: str
    artifacts: list[_Link] = []
    dependencies: list[_Link] = []


def request(build_dir: str) -> str:
    """A shell command after which configuring that folder describes its targets."""
    query = shlex.quote(f"{build_dir}/{_API}/query")
    return f"mkdir -p {query} && touch {query}/codemodel-v2"


def products(folder: Path, name: str | None) -> list[Path]:
    """Those of the target and of what it needs, or of every target, without counting code twice."""
    targets = _targets(folder / _API / "reply")
    chosen = [target for target in targets if name in (None, "all", target.name)]
    for target in chosen:
        needed = {link.id for link in target.dependencies}
        chosen += [other for other in targets if other.id in needed and other not in chosen]
    absorbed = {link.id for t in chosen if t.type in _LINKED for link in t.dependencies}
    objects = {link.id for t in chosen if t.type == "STATIC_LIBRARY" for link in t.dependencies}
    files = [
        folder / artifact.path
        for target in chosen
        if not (target.type in _LINKED_IN and target.id in absorbed)
        and not (target.type == "OBJECT_LIBRARY" and target.id in objects)
        for artifact in target.artifacts
    ]
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _targets(replies: Path) -> list[_Target]:
    """CMake removes its older replies."""
    return [
        msgspec.json.decode((replies / link.json_file).read_bytes(), type=_Target)
        for file in replies.glob("codemodel-v2-*.json")
        for configuration in msgspec.json.decode(file.read_bytes(), type=_Codemodel).configurations
        for link in configuration.targets
    ]
