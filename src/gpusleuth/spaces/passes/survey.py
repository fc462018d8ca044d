"""Build once with no limit, to learn which passes there are to search."""

import glob
import os
import re
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpusleuth import process, storage
from gpusleuth.errors import InputError
from gpusleuth.execute import probe as tasks
from gpusleuth.kernels import names
from gpusleuth.spaces.passes import listing as listings
from gpusleuth.spaces.passes.listing import DEVICE_LINK, HOST, HOST_LINK, Compilation, Listing
from gpusleuth.spaces.passes.pipeline import NO_LIMIT, PLACEHOLDER, Driver, Pipeline
from gpusleuth.spaces.passes.replay import SLOT
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.setup import Setup

KIND, PTXAS_KIND = "passes", "ptxas"
_LIST_ALL = f"-opt-bisect-limit={NO_LIMIT}"
_WHAT_IT_TAKES = (
    f"The compiler must be clang, hipcc or nvcc, get {PLACEHOLDER}, and have its messages shown. "
    "It must also run in every build, so build in {build}, or use `make -B`."
)
_SLOW_BUILD_SECONDS = 20
_MOST_OTHER_COMPILERS = 2


def after_release(settings: Settings, first_bad: Setup, good_slot: Path | None) -> list[Settings]:
    """The search of the first bad compiler's passes, if the build has a place for the flags."""
    if PLACEHOLDER not in build_commands(settings) or not has_meaning(settings):
        return []
    return [surveyed(settings, first_bad, good_slot=good_slot)]


def has_meaning(settings: Settings) -> bool:
    """Not for a timing or for any change at all, which every limit brings about."""
    return settings.goal != "metric" and settings.when != "changed"


def in_settings(pipeline: Pipeline, settings: Settings, kind: str = KIND) -> Settings:
    return replace(settings, kind=kind, old="", new="", arguments=msgspec.to_builtins(pipeline))


def surveyed(
    settings: Settings,
    base: Setup | None = None,
    *,
    shown_command: str | None = None,
    good_compiler: str | None = None,
    good_version: str | None = None,
    good_slot: Path | None = None,
) -> Settings:
    """The search of the passes that the build runs. A good compiler may lie in `good_slot`."""
    pipeline = _listed(settings, base or Setup(), shown_command or build_commands(settings))
    pipeline = replace(pipeline, shown_command=shown_command)
    if not pipeline.compilations:
        return in_settings(pipeline, settings, PTXAS_KIND)
    program = next(iter(pipeline.compilations[0].command), "")
    if good_slot and SLOT in program:
        good_compiler = str(Path(program.replace(SLOT, str(good_slot))).with_name("clang"))
    pipeline = replace(
        pipeline,
        compilations=_searchable(pipeline, settings.kernel),
        good_compiler=good_compiler,
        good_version=(good_compiler and _version_of(good_compiler)) or good_version,
        other_compilers=_other_clangs(pipeline.version),
        asan_library=max(glob.glob("/usr/lib*/gcc/*/*/libasan.so"), default=None),
    )
    if not shown_command:
        _require_limit_to_hold(pipeline, settings)
    if any(each.is_device for each in pipeline.compilations) and not settings.recipe.artifacts:
        settings = replace(settings, recipe=replace(settings.recipe, artifacts=("{build}/**/*",)))
    return in_settings(pipeline, settings)


def build_commands(settings: Settings) -> str:
    stages = settings.recipe.stages
    return " && ".join(c for stage in stages for c in (stage.configure, stage.build) if c)


def _listed(settings: Settings, base: Setup, command: str) -> Pipeline:
    """The command may hide its compiler in a script, so each kind's flags are tried."""
    drivers: list[Driver] = ["nvcc", "clang"] if "nvcc" in command else ["clang", "nvcc"]
    failures = []
    for driver in drivers:
        pipeline = Pipeline(driver, base)
        flags = ["-v", *pipeline.llvm_option(HOST, _LIST_ALL), *pipeline.usual_flags]
        started = time.monotonic()
        listing, failure = _build(settings, base, flags)
        is_slow = time.monotonic() - started > _SLOW_BUILD_SECONDS
        if at_link := _flags_for_linker(pipeline, listing):
            with_link, link_failure = _build(settings, base, [*flags, *at_link])
            listing = listing if link_failure and not failure else with_link
        failures += [failure] if failure else []
        is_usable = not failure or settings.goal == "build"
        if is_usable and (listing.compilations or listing.has_ptxas):
            commands = [each.command for each in listing.compilations]
            return replace(
                pipeline,
                version=listing.version,
                compilations=listing.compilations,
                is_offloading=any("-aux-triple" in command for command in commands),
                has_ptxas=listing.has_ptxas,
                is_slow=is_slow,
            )
    plain, failure = _build(settings, base, ["-v"])
    if plain.has_ptxas and not failure:
        return Pipeline("nvcc", base, plain.version, has_ptxas=True)
    if failure and settings.goal != "build":
        raise InputError(
            f"The build fails: {failure}",
            "Fix --build. To find the pass in which the compiler crashes, leave out --test.",
        )
    if failure:
        raise InputError(
            f"The build fails before any pass is listed: {failure}",
            f"The fault may be in the front end or the source. {_WHAT_IT_TAKES}",
        )
    how = "refuses" if len(failures) == len(drivers) else "ignores"
    raise InputError(
        f"The compiler {how} the limit on its passes: the build listed none.",
        _WHAT_IT_TAKES,
    )


def _require_limit_to_hold(pipeline: Pipeline, settings: Settings) -> None:
    """Otherwise every limit would fail alike, and no pass would seem to be to blame."""
    listing, failure = _build(settings, pipeline.base, [*pipeline.flags(0), *pipeline.usual_flags])
    if not listing.has_skipped and not failure:
        raise InputError(
            "The compiler ignores the limit on its passes: with a limit of 0, it skipped none.",
            _WHAT_IT_TAKES,
        )


def _flags_for_linker(pipeline: Pipeline, listing: Listing) -> list[str]:
    flags = {}
    for compilation in listing.compilations:
        if any(re.match("-flto($|=)|-fgpu-rdc", word) for word in compilation.command):
            target = DEVICE_LINK if compilation.is_device else HOST_LINK
            flags[target] = pipeline.llvm_option(target, _LIST_ALL)
    return [flag for words in flags.values() for flag in words]


def _build(settings: Settings, base: Setup, flags: Sequence[str]) -> tuple[Listing, str | None]:
    """What the build listed, and why it failed if it did."""
    job = tasks.Job(
        f"survey-{os.urandom(4).hex()}",
        settings.repository,
        settings.recipe,
        settings.overlay,
        working_folder=settings.working_folder,
        may_trace=False,
    )
    setup, stop = replace(base, values=base.values | {"flags": tuple(flags)}), threading.Event()
    storage.home().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=storage.home()) as scratch:
        log = Path(scratch, "log")
        try:
            request = tasks.BuildRequest(job, setup, None, True, str(log), fresh=True)
            reply = tasks.build(request, stop)
        finally:
            tasks.discard(tasks.DiscardRequest(job), stop)
        lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    if listings.is_interleaved(lines):
        raise InputError(
            "The build ran several compilers at once, so their passes cannot be told apart.",
            "Have it compile one file at a time, as with `make -j1`.",
        )
    listing, slot = listings.read_listing(lines), str(Path(reply.folder).parent)
    moved = (
        replace(
            each,
            source=each.source.replace(slot, SLOT),
            command=tuple(word.replace(slot, SLOT) for word in each.command),
        )
        for each in listing.compilations
    )
    listing = replace(listing, compilations=tuple(moved))
    if reply.failure is None:
        return listing, None
    return listing, reply.failure.diagnostic or f"exit status {reply.failure.status}"


def _searchable(pipeline: Pipeline, kernel: str | None) -> tuple[Compilation, ...]:
    """Only those whose limit can be set apart from the others'."""
    compilations = [each for each in pipeline.compilations if each.is_device or not kernel]
    if kernel:
        compilations = [each for each in compilations if _has(each, kernel)] or compilations
    if not compilations:
        raise InputError(
            f"No compiler that got {PLACEHOLDER} made device code.",
            f"Put {PLACEHOLDER} in the command that compiles the kernel.",
        )
    sharing: dict[tuple[str, ...], Compilation] = {}
    for each in compilations:
        is_by_file = each.target == HOST and each.command and not pipeline.is_offloading
        key = () if pipeline.driver == "nvcc" else (each.target, each.source * bool(is_by_file))
        first = sharing.setdefault(key, each)
        if first.passes != each.passes:
            both = " and ".join(f"{c.source or 'code'} for {c.target}" for c in (first, each))
            raise InputError(
                f"One limit would hold for {both} at once, so it could not name one pass.",
                f"Give {PLACEHOLDER} to one of them only. `gpusleuth bisect objects` finds which.",
            )
    return tuple(sharing.values())


def _has(compilation: Compilation, kernel: str) -> bool:
    readable = names.demangle({run.function for run in compilation.passes if run.function})
    return any(names.matches([kernel], *pair) for pair in readable.items())


def _version_of(compiler: str) -> str | None:
    if not os.access(compiler, os.X_OK):
        return None
    lines = process.capture([compiler, "--version"], check=False).text.splitlines()
    return next((line for line in lines if "release" in line), next(iter(lines), None))


def _other_clangs(version: str) -> tuple[str, ...]:
    """The newest first, as they read the most IR."""
    found = {
        int(program.name.removeprefix("clang-")): str(program)
        for folder in reversed(os.get_exec_path())
        for program in Path(folder).glob("clang-[0-9][0-9]")
    }
    others = [found[n] for n in sorted(found, reverse=True) if f"version {n}." not in version]
    return tuple(others[:_MOST_OTHER_COMPILERS])
