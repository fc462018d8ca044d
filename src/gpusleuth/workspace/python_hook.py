"""Runs at the start of each Python of a build or a test, and keeps it to the slot's own code.

It is copied into the slot and runs in the user's Python, from 3.7 on, so it imports nothing of
gpusleuth, and nothing that is slow to load.
"""

from __future__ import annotations

import _thread
import marshal
import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

MODULE = "_gpusleuth_hook"
SETTINGS = "settings"
EVENTS = "events"
#: The oldest format, which every Python reads.
MARSHAL_VERSION = 2

_HERE = os.path.dirname(os.path.abspath(__file__))


def describe() -> dict[str, Any]:
    """What a layer needs to know of the running Python."""
    import sysconfig

    def own_path(name: str) -> str:
        return sysconfig.get_path(name, "posix_prefix", {"base": "/", "platbase": "/"}).lstrip("/")

    sites = [*site.getsitepackages(), site.getusersitepackages()]
    scripts = [os.path.dirname(sys.executable), sysconfig.get_path("scripts")]
    return {
        "prefix": sys.prefix,
        "executable": sys.executable,
        "is_virtual": sys.prefix != sys.base_prefix,
        "version": ".".join(map(str, sys.version_info[:3])),
        "site_packages": own_path("purelib"),
        "sites": [path for path in dict.fromkeys(sys.path) if path in sites],
        "scripts": [*scripts, os.path.join(site.getuserbase(), "bin")],
    }


def layer_for(prefix: str, hook_folder: str) -> str:
    name = os.path.realpath(prefix).strip("/").replace("/", "-")
    plain = "".join(c if c.isascii() and c.isalnum() else "-" for c in name)
    return os.path.join(os.path.dirname(hook_folder), plain[-60:])


def make_layer(python: dict[str, Any], hook_folder: str) -> str:
    """A virtual environment that sees every package of `python`, and installs into itself."""
    layer = layer_for(python["prefix"], hook_folder)
    packages = os.path.join(layer, python["site_packages"])
    os.makedirs(packages, exist_ok=True)
    os.makedirs(os.path.join(layer, "bin"), exist_ok=True)
    base = os.path.realpath(python["executable"])
    home = os.path.dirname(base)
    if python["is_virtual"]:
        with open(os.path.join(python["prefix"], "pyvenv.cfg"), encoding="utf-8") as file:
            pairs = [line.partition("=") for line in file]
        home = next((value.strip() for key, _, value in pairs if key.strip() == "home"), home)
    with open(os.path.join(layer, "pyvenv.cfg"), "w", encoding="utf-8") as file:
        file.write(f"home = {home}\nversion = {python['version']}\n")
        file.write("include-system-site-packages = false\n")
    start = (
        f"import sys; sys.path.append({hook_folder!a}); import {MODULE}; sys.path.pop(); "
        f"{MODULE}.inherit({packages!a}, {python['sites']!a})"
    )
    # Named to come last, so that what is installed in the layer outranks what is inherited.
    with open(os.path.join(packages, "zzz-gpusleuth.pth"), "wb") as paths:
        paths.write(os.fsencode("\n".join([*python["sites"], start, ""])))
    minor = python["version"].rpartition(".")[0]
    links = {"lib64": "lib", f"bin/python{minor}": base, "bin/python3": base, "bin/python": base}
    for name, target in links.items():
        link = os.path.join(layer, name)
        if os.path.lexists(link) and os.readlink(link) != target:
            os.unlink(link)
        if not os.path.lexists(link):
            os.symlink(target, link)
    return layer


def inherit(packages: str, sites: list[str]) -> None:
    """Read the `.pth` files of the user's packages, except those installed in the layer too."""
    is_isolated_build = "pip-build-env-" in os.environ.get("PYTHONPATH", "")
    if is_isolated_build or _Guard.is_installed():
        return
    arguments = getattr(sys, "argv", [])
    # pip refuses that option in a virtual environment, and the layer stands in for that place too.
    if "--user" in arguments and _is_installing(_own_arguments()):
        arguments.remove("--user")
    own = {_distribution(name) for name in os.listdir(packages)} - {None}
    for folder in filter(os.path.isdir, sites):
        names = sorted(os.listdir(folder))
        replaced = set()
        for name in names:
            record = os.path.join(folder, name, "RECORD")
            if _distribution(name) in own and os.path.exists(record):
                with open(record, encoding="utf-8") as file:
                    replaced |= {line.partition(",")[0] for line in file}
        for name in names:
            if name.endswith(".pth") and not name.startswith(".") and name not in replaced:
                site.addpackage(folder, name, None)
    _guard(sites)


def start() -> None:
    """For a Python that a command named by its path, and that is therefore no layer."""
    if _Guard.is_installed():
        return
    if not is_inside(os.path.realpath(sys.prefix), _settings()["own"]):
        _move_into_layer()
    _guard([*site.getsitepackages(), site.getusersitepackages()])


def is_inside(path: str, folders: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def is_in_environment(path: str, checkout: str) -> bool:
    """Whether a path in the checkout belongs to a virtual or conda environment that lies there."""
    while len(path) > len(checkout):
        if any(os.path.exists(os.path.join(path, mark)) for mark in ("pyvenv.cfg", "conda-meta")):
            return True
        path = os.path.dirname(path)
    return False


def counterpart(path: str, settings: dict[str, Any]) -> str | None:
    """Where the worktree would have a file of the user's checkout or of another slot."""
    path = os.path.realpath(path)
    if is_inside(path, settings["own"]):
        return None
    if is_inside(path, [settings["slots"]]):
        inner = path[len(settings["slots"]) :].split("/")[2:]
        if inner[:1] == ["src"]:
            return os.path.normpath(os.path.join(settings["root"], *inner[1:]))
        return os.path.normpath(os.path.join(settings["own"][0], *inner))
    checkout = settings["checkout"]
    if not is_inside(path, [checkout]) or is_in_environment(path, checkout):
        return None
    return str(settings["root"] + path[len(checkout) :])


def _settings() -> dict[str, Any]:
    with open(os.path.join(_HERE, SETTINGS), "rb") as file:
        return dict(marshal.load(file))


def _distribution(name: str) -> str | None:
    if not name.endswith(".dist-info"):
        return None
    return name.partition("-")[0].lower().replace(".", "_")


def _own_arguments() -> list[str]:
    """With the interpreter's options, which `sys.argv` lacks."""
    with open("/proc/self/cmdline", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]


def _is_installing(arguments: list[str]) -> bool:
    programs = {os.path.basename(word).rstrip("0123456789.") for word in arguments}
    is_installer = not programs.isdisjoint({"pip", "-mpip", "setup.py"})
    return is_installer and not {"install", "uninstall", "develop"}.isdisjoint(arguments)


def _move_into_layer() -> None:
    """Start again in this Python's layer. The first command that installs makes one."""
    is_embedded = os.path.realpath("/proc/self/exe") != os.path.realpath(sys.executable)
    if is_embedded:
        return
    arguments = _own_arguments()
    python = os.path.join(layer_for(sys.prefix, _HERE), "bin", "python")
    if not os.path.exists(python):
        if not _is_installing(arguments):
            return
        # An environment that the commands made themselves is not the user's.
        made = os.path.join(sys.prefix, "pyvenv.cfg")
        if os.path.exists(made) and os.path.getmtime(made) >= _settings()["prepared"]:
            return
        make_layer(describe(), _HERE)
    os.execv(python, [python, *arguments])


def _guard(sites: list[str]) -> None:
    guard = _Guard(_settings(), sites)
    for entry in [entry for entry in sys.path if os.path.isabs(entry) and entry not in sites]:
        ours = counterpart(entry, guard.settings)
        if ours and os.path.exists(ours) and ours not in sys.path[: sys.path.index(entry)]:
            sys.path.insert(sys.path.index(entry), ours)
            guard.report("redirected", entry)
    sys.meta_path.insert(0, guard)


class _Guard:
    """Sees where each import leads, whichever path or finder leads there."""

    def __init__(self, settings: dict[str, Any], sites: list[str]) -> None:
        self.settings = settings
        self._sites = [s for s in sites if not is_inside(os.path.realpath(s), settings["own"])]
        self._counterparts: dict[str, str | None] = {}
        self._finding: set[tuple[int, str]] = set()

    @classmethod
    def is_installed(cls) -> bool:
        return any(isinstance(finder, cls) for finder in sys.meta_path)

    def report(self, kind: str, path: str) -> None:
        try:
            with open(os.path.join(_HERE, EVENTS), "ab") as file:
                file.write(os.fsencode(f"{kind} {path}\0"))
        except OSError:
            # In a sandbox with no right to write, the redirection itself still holds.
            return

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = self._ask_others(name, path, target)
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        origin = spec.origin
        folder, file_name = os.path.split(origin)
        ours = self.settings["packages"].get(name)
        is_package = file_name == "__init__.py"
        if ours and is_package == ours.endswith("/__init__.py") and is_inside(origin, self._sites):
            if is_package and _is_compiled(folder) and not _is_compiled(os.path.dirname(ours)):
                self.report("installed", folder)
                return spec
            return self._redirect(name, origin, ours)
        if folder not in self._counterparts:
            self._counterparts[folder] = counterpart(folder, self.settings)
        our_folder = self._counterparts[folder]
        if our_folder is None or _is_named_test(origin):
            return spec
        if os.path.exists(os.path.join(our_folder, file_name)):
            return self._redirect(name, origin, os.path.join(our_folder, file_name))
        self.report("imported", os.path.realpath(origin))
        return spec

    def _ask_others(self, name: str, path: Any, target: Any) -> ModuleSpec | None:
        # Some finders ask all the others in turn, as this one does.
        question = (_thread.get_ident(), name)
        if question in self._finding:
            return None
        self._finding.add(question)
        try:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                spec = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
                if spec:
                    return spec
            return None
        finally:
            self._finding.discard(question)

    def _redirect(self, name: str, theirs: str, ours: str) -> ModuleSpec | None:
        import importlib.util

        self.report("redirected", theirs.replace("/__init__.py", ""))
        return importlib.util.spec_from_file_location(name, ours)


def _is_named_test(origin: str) -> bool:
    """A test runner imports the reproducer that it is given, and the package around it."""
    named = [word.partition("::")[0] for word in getattr(sys, "argv", [])[1:]]
    files = [word for word in named if os.path.isabs(word) and word.endswith(".py")]
    return any(origin in (f, os.path.join(os.path.dirname(f), "__init__.py")) for f in files)


def _is_compiled(package: str) -> bool:
    return any(name.endswith(".so") for _, _, names in os.walk(package) for name in names)
