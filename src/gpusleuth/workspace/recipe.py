"""`gpusleuth.toml`: how to build and test a project at any commit."""

import difflib
import fnmatch
import hashlib
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec

from gpusleuth.errors import InputError
from gpusleuth.records import Record

FILE_NAME = "gpusleuth.toml"
FORMAT = 1


class _Table(Record, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt key is an error."""


class Stage(_Table, frozen=True):
    """One build folder. With no `paths`, every change rebuilds it."""

    name: str
    paths: tuple[str, ...] = ()
    build_dir: str | None = None
    configure: str | None = None
    build: str | None = None
    install: str | None = None

    def is_touched_by(self, changed: Iterable[str]) -> bool:
        return not self.paths or any(is_under(path, self.paths) for path in changed)


class Test(_Table, frozen=True):
    command: str | None = None
    paths: tuple[str, ...] = ()
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    expect: str | None = None
    health: str | None = None
    metric: str | None = None
    pin: tuple[str, ...] = ()
    line_format: str | None = None


class Recipe(_Table, frozen=True):
    sparse: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    env: dict[str, str] = {}
    stages: tuple[Stage, ...] = msgspec.field(default=(), name="stage")
    test: Test = Test()

    def build_key(self) -> str:
        """Equal for recipes whose builds can stand in for each other."""
        encoded = msgspec.json.encode([self.sparse, self.env, self.stages], order="sorted")
        return hashlib.sha256(encoded).hexdigest()[:10]

    def stages_touched_by(self, changed: Sequence[str]) -> tuple[str, ...]:
        """A stage may use whatever an earlier one made, so it is rebuilt along with it."""
        for index, stage in enumerate(self.stages):
            if stage.is_touched_by(changed):
                return tuple(later.name for later in self.stages[index:])
        return ()


def is_under(path: str, patterns: Iterable[str]) -> bool:
    """As git reads a pathspec: a file, a folder or a glob."""
    return any(
        pattern == "."
        or f"{path}/".startswith(f"{pattern}/")
        or pattern.startswith(f"{path}/")  # The path is a submodule, and the pattern is inside it.
        or fnmatch.fnmatchcase(path, pattern)
        for pattern in patterns
    )


def find(checkout: Path, chosen: Path | str | None = None) -> Recipe:
    """The chosen recipe, or the checkout's, or an empty one."""
    return load(file) if (file := locate(checkout, chosen)) else Recipe()


def locate(checkout: Path, chosen: Path | str | None = None) -> Path | None:
    if chosen is not None:
        return Path(chosen).absolute()
    return checkout / FILE_NAME if (checkout / FILE_NAME).exists() else None


def load(file: Path) -> Recipe:
    try:
        tables = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"There is no recipe {file}.", "`gpusleuth init` writes one.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}", "Correct that line.") from None
    if (version := tables.pop("format", FORMAT)) != FORMAT:
        raise InputError(
            f"{file} has format {version!r}; this release reads format {FORMAT}.",
            "Upgrade gpusleuth.",
        )
    try:
        recipe = msgspec.convert(tables, Recipe)
    except msgspec.ValidationError as error:
        raise InputError(f"{file}: {error}", _remedy_for(str(error))) from None
    return _checked(recipe, file)


def to_toml(recipe: Recipe) -> str:
    import tomli_w

    tables = {"format": FORMAT, **msgspec.to_builtins(recipe)}
    stages = tables.pop("stage", ())
    later = {name: tables.pop(name) for name in ("env", "test") if name in tables}
    # Written one by one, since short tables would otherwise be folded into a single line.
    parts = [tables, *stages, later]
    headers = ["", *["[[stage]]\n"] * len(stages), ""]
    return "\n".join(h + tomli_w.dumps(p) for h, p in zip(headers, parts, strict=True) if p)


def inside_checkout(path: str, what: str) -> str:
    """The plain spelling of a path that is relative to the checkout's root."""
    plain = PurePosixPath(path)
    if plain.is_absolute() or ".." in plain.parts or "\\" in path:
        raise InputError(
            f"{what} {path!r} is not a path inside the checkout.",
            "Write it relative to the repository's root, with forward slashes.",
        )
    return str(plain)


def _remedy_for(problem: str) -> str:
    unknown = re.search(r"unknown field `(.*?)`", problem)
    table = Stage if "$.stage" in problem else Test if "$.test" in problem else Recipe
    keys = [field.encode_name for field in msgspec.structs.fields(table)]
    if unknown and (close := difflib.get_close_matches(unknown[1], keys, 1)):
        return f"Did you mean `{close[0]}`?"
    return f"The keys there are: {', '.join(keys)}. docs/recipes.md has an example."


def _checked(recipe: Recipe, file: Path) -> Recipe:
    def plain(paths: Sequence[str]) -> tuple[str, ...]:
        return tuple(inside_checkout(path, f"{file}: the path") for path in paths)

    names = [stage.name for stage in recipe.stages]
    if len(set(names)) < len(names):
        raise InputError(f"{file}: two stages share a name.", "Give each its own.")
    if odd := [name for name in recipe.env if not (name.isascii() and name.isidentifier())]:
        raise InputError(f"{file}: {odd[0]!r} in [env] is no variable name.", "Rename it.")
    replace = msgspec.structs.replace
    return replace(
        recipe,
        sparse=plain(recipe.sparse),
        stages=tuple(replace(stage, paths=plain(stage.paths)) for stage in recipe.stages),
        test=replace(recipe.test, paths=plain(recipe.test.paths), pin=plain(recipe.test.pin)),
    )
