"""What each MCP tool takes. A field has the name of the flag that it becomes.

A description is written for the model that fills the field in.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, defstruct, structs

from gpusleuth.bisect.option_table import Declared, declared_in


def _about(description: str) -> Meta:
    return Meta(description=description)


_Count = Annotated[int, Meta(ge=1)]
_Repo = Annotated[
    str | None,
    _about("The checkout, from which relative paths start. Default: the server's folder."),
]
_Run = Annotated[str | None, _about("The run's name. Default: the repository's latest.")]
_Timeout = Annotated[float | None, _about("Seconds allowed for one run of the test.")]
_Recipe = Annotated[str | None, _about("A recipe to read in place of gpusleuth.toml.")]
_Scheduler = Annotated[str | None, _about("The address of a Dask scheduler to run on.")]
_Resource = Annotated[str | None, _about("Use only the Dask workers with this resource.")]
_LineFormat = Annotated[
    str | None, _about("A regex for a project's own result line: groups name, passed, failed.")
]
_SeedPattern = Annotated[
    str | None, _about("A regex for the program's own seed line; group 1 is the seed.")
]
_Profile = Annotated[
    str | None, _about("llvm (the default), rocmlir-triton, cuda-hip, or a TOML file.")
]


class Arguments(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    #: The fields that are given by position, and those that the server itself acts on.
    positional: ClassVar[tuple[str, ...]] = ()
    not_passed: ClassVar[tuple[str, ...]] = ()

    repo: _Repo = None

    def words(self) -> list[str]:
        """For a command started in `repo`. No value can be taken for an option."""
        given = {
            name: value
            for name, value in structs.asdict(self).items()
            if value is not None and value is not False and name not in ("repo", *self.not_passed)
        }
        operands = [given.pop(name) for name in self.positional if name in given]
        flags = [
            "--" + name.replace("_", "-") + ("" if each is True else f"={each}")
            for name, value in given.items()
            for each in (value if isinstance(value, tuple) else [value])
        ]
        return [*flags, "--", *operands] if operands else flags


def with_options(base: type[Arguments], table: type) -> type[Arguments]:
    """`base`, and a field for each option in one of bisect's tables."""
    fields = [_field(row) for row in declared_in(table) if row.option.offered_to_agents]
    extended = defstruct(base.__name__, fields, bases=(base,), frozen=True, kw_only=True)
    assert issubclass(extended, base)
    return extended


def _field(row: Declared) -> tuple[str, Any, Any]:
    """Its name, its type and its default."""
    option = row.option
    name = option.flag.removeprefix("--").replace("-", "_")
    description = option.for_agents or option.help
    if option.default is not None:
        description += f" Default: {option.default:g}."
    accepted: Any
    default: Any = None
    if option.words:
        accepted = Literal[option.words] | None
    elif row.kind is bool:
        accepted, default = bool, False
    elif row.kind is tuple:
        accepted, default = tuple[str, ...], ()
    elif row.kind is int:
        accepted = _Count | None
    elif row.kind is float:
        accepted = float | None
    else:
        accepted = str | None
    return name, Annotated[accepted, _about(description)], default


class BisectStart(Arguments, frozen=True, kw_only=True):
    good: Annotated[
        str, _about("A commit, tag or date at which the test passed. Default: step back to one.")
    ] = ""
    bad: Annotated[str | None, _about("One at which it fails. Default: HEAD.")] = None
    dry_run: Annotated[bool, _about("Return the plan, and start nothing.")] = False


class BisectList(Arguments, frozen=True, kw_only=True):
    positional = ("file",)

    file: Annotated[str, _about("A file with one item on each line, the good one first.")]
    dry_run: Annotated[bool, _about("Return the plan, and start nothing.")] = False


class BisectEnvs(Arguments, frozen=True, kw_only=True):
    positional = ("good", "bad")

    good: Annotated[
        str,
        _about(
            "A freeze or lock file, a venv, a conda export, a log of installs, or env's output."
        ),
    ]
    bad: Annotated[str, _about("The same, of the environment that fails.")]
    dry_run: Annotated[bool, _about("Return the plan, and start nothing.")] = False


class BisectVersions(Arguments, frozen=True, kw_only=True):
    positional = ("package",)

    package: Annotated[str, _about("The package's name.")]
    good: Annotated[str, _about("A release that passes.")]
    bad: Annotated[str, _about("A release that fails.")]
    dry_run: Annotated[bool, _about("Return the plan, and start nothing.")] = False


class BisectObjects(Arguments, frozen=True, kw_only=True):
    positional = ("good_build", "bad_build")

    good_build: Annotated[str, _about("A build folder whose test passes.")]
    bad_build: Annotated[str, _about("One of the same project whose test fails.")]
    dry_run: Annotated[bool, _about("Return the plan, and start nothing.")] = False


class BisectPasses(Arguments, frozen=True, kw_only=True):
    dry_run: Annotated[bool, _about("Return the plan, and start nothing.")] = False


class BisectRun(Arguments, frozen=True, kw_only=True):
    positional = ("run",)

    run: _Run = None


class BisectStatus(BisectRun, frozen=True, kw_only=True):
    not_passed = ("wait",)

    wait: Annotated[
        float, Meta(ge=0, le=50, description="Seconds to wait for a running bisect to end.")
    ] = 0


class BisectResume(BisectRun, frozen=True, kw_only=True):
    interactive: Annotated[bool, _about("From here on, pause at each step.")] = False
    script: Annotated[bool, _about("From here on, let the test alone decide.")] = False
    expect: Annotated[str | None, _about("Judge the stored logs again by this regex.")] = None
    hunks: Annotated[bool, _about("Go on to search the culprit's hunks.")] = False


class BisectMark(Arguments, frozen=True, kw_only=True):
    positional = ("verdict", "revision")
    not_passed = ("resume",)

    verdict: Literal["good", "bad", "skip"]
    revision: Annotated[str | None, _about("Default: the commit probed last.")] = None
    run: _Run = None
    resume: Annotated[bool, _about("Go on with the run, if it is not running.")] = True


class _Diff(Arguments, frozen=True, kw_only=True):
    arch: Annotated[tuple[str, ...], _about("Architectures, such as sm_90 or gfx942.")] = ()
    kernel: Annotated[tuple[str, ...], _about("Globs on the mangled or demangled name.")] = ()
    ptx: Annotated[bool, _about("Compare PTX in place of SASS.")] = False
    top: Annotated[int, Meta(ge=0, description="How many changed regions to return.")] = 5
    fail_on: Annotated[tuple[str, ...], _about("`worse`, or kinds of diagnosis: sets `gate`.")] = ()
    block_size: Annotated[int | None, _about("Threads in a block, for occupancy.")] = None
    dynamic_shared: Annotated[int | None, _about("Dynamic shared bytes, for occupancy.")] = None


class DiffFiles(_Diff, frozen=True, kw_only=True):
    positional = ("before", "after")

    before: Annotated[str, _about("A binary, an object, a listing or a folder.")]
    after: Annotated[str, _about("The same, after the change.")]


class DiffRevisions(_Diff, frozen=True, kw_only=True):
    base: Annotated[str, _about("The revision to build as the side before.")]
    head: Annotated[str | None, _about("The side after. Default: the working copy.")] = None
    target: Annotated[str | None, _about("The CMake target to build.")] = None
    source: Annotated[str | None, _about("Compile just this file of compile_commands.json.")] = None
    build_dir: Annotated[str | None, _about("Take the build's options from this folder.")] = None
    recipe: _Recipe = None
    yes: Annotated[bool, _about("With no arch: take those in the build files.")] = False


class Logs(Arguments, frozen=True, kw_only=True):
    positional = ("before", "after")

    before: Annotated[str | None, _about("The last good run's log, to compare with.")] = None
    after: Annotated[str, _about("The log in question: a file, or an http(s) address.")]
    test: Annotated[str | None, _about("The line that ran the tests. It is not run.")] = None
    seed_pattern: _SeedPattern = None
    line_format: _LineFormat = None


class Flake(Arguments, frozen=True, kw_only=True):
    test: Annotated[str, _about("A shell line that runs the tests; {seed} becomes a seed.")]
    runs: Annotated[_Count | None, _about("Runs in the sweep.")] = None
    jobs: Annotated[_Count | None, _about("Runs at a time.")] = None
    timeout: _Timeout = None
    budget: Annotated[str | None, _about("A limit on all the work, such as 90s or 10m.")] = None
    seed: Annotated[int | str | None, _about("With only: the seed that is known to fail.")] = None
    only: Annotated[tuple[str, ...], _about("Judge only these tests.")] = ()
    from_log: Annotated[str | None, _about("Start from this log's failures and seed.")] = None
    seed_pattern: _SeedPattern = None
    line_format: _LineFormat = None
    runner: Literal["gtest", "catch2", "ctest", "lit", "pytest"] | None = None
    scheduler: _Scheduler = None
    resource: _Resource = None


class _BuildFolder(Arguments, frozen=True, kw_only=True):
    positional = ("build_dir",)

    build_dir: Annotated[str, _about("A Ninja or Make build folder.")]


class Stale(_BuildFolder, frozen=True, kw_only=True):
    why: Annotated[str | None, _about("An output whose inputs to explain.")] = None
    log: Annotated[str | None, _about("A bot's build log to hold against the graph.")] = None
    changed: Annotated[str | None, _about("With log: the commit, or A..B, that it built.")] = None


class StaleAudit(_BuildFolder, frozen=True, kw_only=True):
    fix: Annotated[bool, _about("Also rebuild what is stale, which changes the folder.")] = False


class _PullRequest(Arguments, frozen=True, kw_only=True):
    base: Annotated[str | None, _about("The branch to merge into. Or give bundle or pr.")] = None
    head: Annotated[str | None, _about("With base: the last commit. Default: HEAD.")] = None
    working_copy: Annotated[bool, _about("Review uncommitted work too.")] = False
    bundle: Annotated[str | None, _about("A folder that a CI job has prepared.")] = None
    pr: Annotated[_Count | None, _about("A pull request's number, fetched through gh.")] = None
    profile: _Profile = None


class Review(_PullRequest, frozen=True, kw_only=True):
    body_file: Annotated[str | None, _about("A file with the pull request's description.")] = None
    rules: Annotated[Literal["mechanical", "all"], _about("all adds the heuristic rules.")] = "all"


class ReviewCheck(_PullRequest, frozen=True, kw_only=True):
    not_passed = ("answer",)

    answer: Annotated[
        dict[str, Any], _about("The object: verdict, summary, inline_comments, thread_updates.")
    ]


class ReviewRules(Arguments, frozen=True, kw_only=True):
    profile: _Profile = None
