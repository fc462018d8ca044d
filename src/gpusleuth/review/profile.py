"""A profile: one project's checklist, as data."""

import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from gpusleuth.errors import InputError
from gpusleuth.review import globs
from gpusleuth.review.result import Kind, Tier

BUILT_IN = ("llvm", "rocmlir-triton", "cuda-hip")
RULE_ID = r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*"
#: For what a model finds outside the listed rules.
UNLISTED_RULE = "model-finding"

Globs = tuple[str, ...]
Need = Literal["c++", "llvm", "no-exceptions", "no-rtti"]


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt key is an error, since it would silently switch a rule off."""


class Rule(Table, frozen=True):
    id: str
    tier: Tier
    problem: str
    fix: str
    item: str = ""
    kind: Kind = "mechanical"
    enabled: bool = True
    #: Makes a heuristic rule's findings comments, not notes in the summary.
    inline: bool = False
    paths: Globs = ("**",)
    exclude: Globs = ()
    #: What must be true of how a file is compiled for the rule to apply to it.
    needs: tuple[Need, ...] = ()
    #: Knows the rule in a comment of another reviewer, which has no rule id.
    mentioned_as: str = ""
    adds: Globs = ()
    changes: Globs = ()
    pattern: str = ""
    query: str = ""
    unless_description: str = ""
    #: Settings of built-in checks: the wanted form of something, and a file that goes with it.
    expects: str = ""
    companion: str = ""

    @property
    def is_inline(self) -> bool:
        return self.kind == "mechanical" or self.inline

    def covers(self, path: str) -> bool:
        return globs.matches(path, self.paths) and not globs.matches(path, self.exclude)


class VendoredTree(Table, frozen=True):
    path: str
    records: str
    index: str
    subject_prefix: str = "[EXTERNAL]"
    import_subject: str = r"(?i)^(\[[\w-]+\] *)?(bump|import)\b"
    regenerates: tuple[str, ...] = ()
    #: What a description may call those files, beside their names.
    regenerates_mentioned_as: str = ""
    #: Upstream files, by name, and the local files that copy their logic.
    mirrors: dict[str, tuple[str, ...]] = {}

    @property
    def prefix(self) -> str:
        return f"{self.path.rstrip('/')}/"

    def is_record(self, path: str) -> bool:
        return path.startswith(f"{self.records.rstrip('/')}/") and path.endswith(".patch")


class Licence(Table, frozen=True):
    attribution: str = ""
    spdx: str = ""
    forbidden: str = ""


class PartlyShared(Table, frozen=True):
    paths: Globs
    exempt: str


class Backport(Table, frozen=True):
    shared: Globs = ()
    own: Globs = ()
    partly: tuple[PartlyShared, ...] = ()
    link: str = ""
    notes: tuple[str, ...] = ()


class Checklist(Table, frozen=True):
    path: str = ""
    sha256: str = ""
    characters: int = 0
    guides: tuple[str, ...] = ()


class Bot(Table, frozen=True):
    login: str = "github-actions[bot]"
    own_checks: str = "gpusleuth"
    link_hosts: tuple[str, ...] = ()


class Profile(Table, frozen=True):
    name: str
    rules: dict[str, Rule] = {}
    paths: Globs = ("**",)
    exclude: Globs = ()
    perimeter: Globs = ()
    vendored: tuple[VendoredTree, ...] = ()
    licence: Licence = Licence()
    backport: Backport = Backport()
    checklist: Checklist = Checklist()
    bot: Bot = Bot()

    def is_vendored(self, path: str) -> bool:
        return any(path.startswith(tree.prefix) for tree in self.vendored)

    def covers(self, path: str) -> bool:
        return globs.matches(path, self.paths) and not globs.matches(path, self.exclude)

    def is_source(self, path: str) -> bool:
        """Whether the project's style applies to it."""
        is_record = any(tree.is_record(path) for tree in self.vendored)
        return self.covers(path) and not self.is_vendored(path) and not is_record


def load_profile(name: str, read_file: Callable[[str], bytes]) -> Profile:
    """`name` is a built-in profile's, or a path to hand to `read_file`."""
    try:
        table = _built_in(name) if name in BUILT_IN else _extended(read_file(name), name)
        profile = msgspec.convert({**table, "rules": _rules(table.get("rules", {}))}, Profile)
        for pattern in _regular_expressions(profile):
            _compile(pattern)
    except UnicodeDecodeError:
        raise InputError(f"The profile {name} is not UTF-8 text.", "Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(
            f"The profile {name} cannot be used: {error}",
            "docs/review-profiles.md lists the keys of a profile.",
        ) from None
    return profile


def _built_in(name: str) -> dict[str, Any]:
    folder = Path(__file__).parent / "profiles"
    return _extended((folder / f"{name}.toml").read_bytes(), name)


def _extended(data: bytes, name: str) -> dict[str, Any]:
    table = {"name": name.rpartition("/")[2], **tomllib.loads(data.decode("utf-8-sig"))}
    parent = table.pop("extends", None)
    if parent is None:
        return table
    if parent not in BUILT_IN:
        raise ValueError(f"`extends` must be one of {', '.join(BUILT_IN)}.")
    return _merged(_built_in(parent), table)


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key; any other value, a list included, is replaced."""
    tables = (
        key for key in over if isinstance(base.get(key), dict) and isinstance(over[key], dict)
    )
    return base | over | {key: _merged(base[key], over[key]) for key in tables}


def _rules(tables: object) -> dict[str, Rule]:
    rules = {}
    for rule_id, table in msgspec.convert(tables, dict[str, dict[str, Any]]).items():
        if not re.fullmatch(RULE_ID, rule_id):
            raise ValueError(f"the rule id {rule_id!r} must be lower-case words joined by hyphens.")
        try:
            rule = msgspec.convert({"item": table.get("problem"), **table, "id": rule_id}, Rule)
        except msgspec.ValidationError as error:
            raise ValueError(f"rules.{rule_id} needs tier, problem and fix: {error}") from None
        if rule.enabled:
            rules[rule_id] = rule
    return rules


def _regular_expressions(profile: Profile) -> Iterator[str]:
    for rule in profile.rules.values():
        yield from (rule.pattern, rule.expects, rule.unless_description, rule.mentioned_as)
    for tree in profile.vendored:
        yield from (tree.import_subject, tree.regenerates_mentioned_as)
    yield from (part.exempt for part in profile.backport.partly)
    yield from (profile.backport.link, *profile.backport.notes)
    yield from (profile.licence.forbidden, profile.bot.own_checks)


def _compile(pattern: str) -> None:
    try:
        re.compile(pattern.encode())
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
