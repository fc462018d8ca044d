"""From two releases to the commits between them, each built into the same environment."""

import calendar
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from gpusleuth.errors import InputError
from gpusleuth.git import Repository
from gpusleuth.records import Record
from gpusleuth.search.points import Point
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.commits.space import CommitSpace
from gpusleuth.spaces.packages import installed
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace import environment
from gpusleuth.workspace.installing import under_test
from gpusleuth.workspace.installing.logins import has_stand_in
from gpusleuth.workspace.installing.packages import Packages, Sources, name_in
from gpusleuth.workspace.recipe import Recipe, Stage
from gpusleuth.workspace.setup import Setup

KIND = "source commits"
_FOLDER = "GPUSLEUTH_FOLDER"
#: What `{build}` stands for. It lies in the worktree, where artifacts are looked for.
_OUTPUT = ".gpusleuth-output"
_DATE = re.compile(r"(?<!\d)(20\d\d)(0[1-9]|1[0-2])([0-3]\d)")
_TAG = re.compile(r"(.*?)(?<![a-z\d.])v?(\d+(?:[._]\d+)*(?:[._-]?[a-z]+\.?\d*)?)", re.IGNORECASE)


class Source(Record, frozen=True):
    checkout: str
    #: It runs in a worktree of the checkout, and installs the package.
    build: str

    @classmethod
    def of(cls, folder: str | Path, build: str | None) -> "Source":
        root = Repository.around(folder).root
        if build:
            return cls(str(root), build)
        inside = Path(folder).resolve().relative_to(root)
        is_project = any((root / inside / name).exists() for name in ("pyproject.toml", "setup.py"))
        if not is_project:
            raise InputError(
                f"{folder} is no Python project, so it is not known how to build it.",
                f"Give --source-build CMD, which installs into ${under_test.VARIABLE}.",
            )
        target = re.sub(r"([^\w./-])", r"\\\1", f"./{inside}")
        return cls(str(root), f"uv pip install --no-deps --reinstall {target}")


class _Arguments(Record, frozen=True):
    packages: Packages
    env: dict[str, str]
    #: How the ends were chosen, where the user should know.
    warnings: tuple[str, ...]


class ReleaseCommitSpace(CommitSpace):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._arguments = msgspec.convert(settings.arguments, _Arguments)

    def setup(self, point: Point) -> Setup:
        setup, ours = super().setup(point), self._arguments
        values = setup.values | {"flags": ()}
        return replace(setup, values=values, env=setup.env | ours.env, packages=ours.packages)

    def warnings(self) -> Iterator[str]:
        yield from self._arguments.warnings

    def next_steps(self, status: str) -> Iterator[str]:
        if status in ("unbuildable", "good-fails", "bad-passes"):
            yield (
                "Built from source, the two releases did not behave as published. Check the logs; "
                f"--source-build CMD must install the package into ${under_test.VARIABLE}."
            )


def settings_for(versions: Settings, source: Source, first_bad: Setup, end: SearchEnd) -> Settings:
    assert first_bad.packages is not None
    name, repository = first_bad.packages.subject, Repository(Path(source.checkout))
    releases = end.answer.old[0], end.answer.new
    # A nightly may be built a day before its date, or late on that day.
    dated = [
        _commit_by_date(repository, r.id, days) for r, days in zip(releases, (-1, 1), strict=True)
    ]
    good, bad = (
        commit_of(repository, name, release.id, installed.at(end, release).commits, guess)
        for release, guess in zip(releases, dated, strict=True)
    )
    start = repository.merge_base(good, bad)
    if start is None or start == bad:
        raise InputError(
            f"In {source.checkout}, no commits lead from {name} {releases[0].id} ({good[:12]}) "
            f"to {releases[1].id} ({bad[:12]}).",
            "If the clone is shallow, run `git fetch --unshallow`.",
        )
    on_branch = (
        f"{name} {releases[0].id} is on a branch of its own, so the commits are searched from "
        f"where the two releases part, {start[:12]}."
    )
    by_date = (
        f"The commits were chosen by the dates of {name} {releases[0].id} and {releases[1].id}, "
        "on the branch that the clone has checked out."
    )
    env = first_bad.env | _index_variables(first_bad.packages.sources)
    arguments = _Arguments(
        replace(first_bad.packages, from_source=True),
        env | {_FOLDER: versions.working_folder or "."},
        (on_branch,) * (start != good) + (by_date,) * (good == dated[0] or bad == dated[1]),
    )
    return replace(
        versions,
        kind=KIND,
        repository=source.checkout,
        old=start,
        new=bad,
        recipe=_recipe(versions.recipe, source),
        arguments=msgspec.to_builtins(arguments),
        working_folder=None,
    )


def commit_of(
    repository: Repository,
    name: str,
    version: str,
    recorded: Sequence[str],
    guess: str | None = None,
) -> str:
    """A hash that the package records says what was built. A tag only says what was meant to be."""
    hashes = [*recorded, *re.findall(r"[0-9a-f]{7,40}", version.partition("+")[2])]
    commits = set(filter(None, map(repository.find_commit, hashes)))
    if len(commits) != 1:
        tags = _tags_of(repository, name, version)
        commits = {repository.resolve(f"refs/tags/{tag}") for tag in tags}
        if len(commits) > 1:
            raise InputError(
                f"Several tags may stand for {name} {version}: {', '.join(tags)}.",
                "Search between the right ones with `gpusleuth bisect --good TAG --bad TAG`.",
            )
    if not commits and guess:
        return guess
    if not commits:
        raise InputError(
            f"{repository.root} has no tag for {name} {version}, and no commit that it records.",
            "Run `git fetch --tags` there, and search again.",
        )
    return commits.pop()


def _commit_by_date(repository: Repository, version: str, days_later: int) -> str | None:
    """The checked-out branch as it stood that many days after the date in a nightly's version."""
    if not (found := _DATE.search(version)):
        return None
    year, month, day = map(int, found.groups())
    moment = calendar.timegm((year, month, day + days_later, 0, 0, 0))
    return (
        repository.text("rev-list", "-1", "--first-parent", f"--before=@{moment}", "HEAD").strip()
        or None
    )


def _tags_of(repository: Repository, name: str, version: str) -> list[str]:
    """Where packages share a repository, the tag with this one's name; else a plain one."""
    by_prefix: dict[str, list[str]] = {}
    for tag in repository.text("tag", "--list").splitlines():
        if (parts := _TAG.fullmatch(tag)) and _is_same(parts[2], version):
            by_prefix.setdefault(name_in(parts[1]).strip("-"), []).append(tag)
    every = [tag for tags in by_prefix.values() for tag in tags]
    return by_prefix.get(name_in(name)) or by_prefix.get("") or every


def _is_same(tagged: str, version: str) -> bool:
    try:
        return Version(tagged.replace("_", ".")) == Version(version.partition("+")[0])
    except InvalidVersion:
        return tagged == version


def _index_variables(sources: Sources) -> dict[str, str]:
    """The source build takes its own requirements from where the releases came.

    Its log is the user's command's, so it gets no address with a token.
    """
    indexes, links = (
        [each for each in addresses if not has_stand_in(each)]
        for addresses in (sources.indexes, sources.links)
    )
    variables = {
        "UV_DEFAULT_INDEX": " ".join(indexes[:1]),
        "UV_INDEX": " ".join(indexes[1:]),
        "UV_FIND_LINKS": ",".join(links),
    }
    return {name: value for name, value in variables.items() if value}


def _recipe(recipe: Recipe, source: Source) -> Recipe:
    """The user's own commands still run in their folder, after the package is built."""
    output = f'"${environment.SOURCE}"/{_OUTPUT}'

    def in_folder(command: str | None) -> str | None:
        return command and f'cd "${_FOLDER}" || exit; {command.replace("{build}", output)}'

    theirs = [
        Stage(stage.name, configure=in_folder(stage.configure), build=in_folder(stage.build))
        for stage in recipe.stages
    ]
    ours = Stage("source", configure=f"rm -rf {_OUTPUT} && mkdir {_OUTPUT}", build=source.build)
    test = recipe.test
    return replace(
        recipe,
        stages=(ours, *theirs),
        test=replace(test, command=in_folder(test.command), health=in_folder(test.health)),
        artifacts=tuple(glob.replace("{build}", _OUTPUT) for glob in recipe.artifacts),
    )
