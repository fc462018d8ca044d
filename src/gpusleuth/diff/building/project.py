"""Build a CMake target, or a whole recipe, at both sides."""

import re
import shlex
import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.diff.building import architectures, codemodel
from gpusleuth.diff.building.checkout import Side, SideCheckout
from gpusleuth.diff.building.failure import build_failure
from gpusleuth.errors import InputError
from gpusleuth.events import Listener, Progress
from gpusleuth.formats.shell import ARGUMENT, WORD, unquote
from gpusleuth.git import Repository
from gpusleuth.workspace.adopt import stages_from
from gpusleuth.workspace.cmake_folder import CMakeFolder
from gpusleuth.workspace.outdated import CMAKE_FILES
from gpusleuth.workspace.recipe import Recipe, Stage
from gpusleuth.workspace.setup import Setup
from gpusleuth.workspace.slot import Slot, lease, slots_folder
from gpusleuth.workspace.worktree import Revision

# A cmake that configures, with its arguments, up to the end of that command.
_CONFIGURES = re.compile(rf"(?<![\w.-])cmake(?! +(?:--build|--install|-E|-P)\b)(?: +{ARGUMENT})+")
_BUILDS = re.compile(rf"(?<![\w.-])cmake +--build(?: +{ARGUMENT})+")
_NAMED_TARGETS = re.compile(rf" +(?:--target|-t)(?: +(?!-){WORD})+")
_DEVICE_CODE_SUFFIXES = (".cubin", ".fatbin", ".hsaco", ".co", ".ptx")


class ProjectBuild:
    """Takes the options of `folder` if there is one, and otherwise the stages of `recipe`."""

    def __init__(
        self, repository: Repository, recipe: Recipe, folder: CMakeFolder | None, target: str | None
    ) -> None:
        self._repository = repository
        self._recipe = recipe
        self._folder = folder
        self._target = target
        self.warnings: list[str] = []
        #: The private checkouts that were built in.
        self.roots: set[str] = set()

    def detect_architectures(self) -> list[str]:
        return architectures.detect(self._build_texts())

    def _build_texts(self) -> Iterator[str]:
        """The surest first."""
        if self._folder:
            yield self._folder.rules
        else:
            commands = [f"{stage.configure} {stage.build}" for stage in self._recipe.stages]
            yield "\n".join([*commands, *(f"{k}={v}" for k, v in self._recipe.env.items())])
        found = self._repository.run(
            "grep", "-h", "-A4", "-iE", "arch|gpu_targets|gencode", "--", *CMAKE_FILES, "*Makefile",
            check=False,
        )  # fmt: skip
        yield re.sub("#.*", "", found.text)

    def build(
        self, sides: Sequence[Side], names: Sequence[str], out: Path, listener: Listener
    ) -> None:
        recipe = self._recipe
        if self._folder:
            stages = stages_from(self._repository, [self._folder], listener=listener)
            recipe = replace(recipe, stages=tuple(stages))
        stages = [_for_architectures(stage, names) for stage in self._up_to_target(recipe.stages)]
        recipe = replace(recipe, stages=tuple(stages))
        with lease(slots_folder(self._repository.root, recipe)) as folder:
            checkout = SideCheckout(folder / "src", self._repository, recipe.sparse)
            self.roots.add(str(checkout.root))
            slot = Slot(folder, self._repository, recipe, checkout)
            slot.claim(f"diff-{uuid.uuid4().hex}")
            for side in sides:
                listener.progress(
                    Progress(f"Building {self._target or 'the project'} at {side.label}")
                )
                checkout.side = side
                log = out / f"{side.name}.log"
                if slot.build(Setup(Revision(side.commit)), log=log).failed:
                    raise build_failure(side, log)
                for file in self._products(slot):
                    copy = out / side.name / _shown_path(file, slot)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copy)

    def _up_to_target(self, stages: Sequence[Stage]) -> list[Stage]:
        """The stages before the target's are built and installed whole, since it may need them."""
        if self._target is None:
            return list(stages)
        owner = next((s for s in stages[:-1] if self._declares_target(s)), stages[-1])
        flag = f" --target {shlex.quote(self._target)}"
        if owner.build and _BUILDS.search(owner.build):
            build = _BUILDS.sub(
                lambda m: _with_option(_NAMED_TARGETS.sub("", m[0]), flag), owner.build
            )
        elif owner.build_dir and owner.configure:
            build = f"cmake --build {shlex.quote(owner.build_dir)}{flag}"
        else:
            raise InputError(
                f"--target needs a CMake build, and stage {owner.name!r} of the recipe is none.",
                "Leave out --target, and list the files to compare in the recipe's `artifacts`.",
            )
        return [*stages[: stages.index(owner)], replace(owner, build=build, install=None)]

    def _declares_target(self, stage: Stage) -> bool:
        pattern = rf"add_\w+\s*\(\s*{re.escape(self._target or '')}(\s|\)|$)"
        found = self._repository.run("grep", "-qiE", pattern, "--", *stage.paths, check=False)
        return bool(stage.paths) and found.status == 0

    def _products(self, slot: Slot) -> list[Path]:
        listed = [f for glob in slot.recipe.artifacts for f in slot.root.glob(glob) if f.is_file()]
        if listed and self._target is None:
            return listed
        stages = slot.recipe.stages if self._target is None else slot.recipe.stages[-1:]
        folders = [slot.root / folder for stage in stages if (folder := _build_dir(stage))]
        if self._target and self._target.endswith(".o"):
            return [folder / self._target for folder in folders]
        if (
            found := [f for folder in folders for f in codemodel.products(folder, self._target)]
            or listed
        ):
            return found
        # A custom target does not tell CMake what it makes.
        loose = [
            f for folder in folders for f in folder.rglob("*") if f.suffix in _DEVICE_CODE_SUFFIXES
        ]
        if found := [file for file in loose if "CMakeFiles" not in file.parts]:
            return found
        raise InputError(
            "The build does not say which files it made.",
            'List them in gpusleuth.toml, such as: artifacts = ["build/*.so"]',
        )


def _build_dir(stage: Stage) -> str | None:
    named = re.search(rf"(?:-B *|--build +)({WORD})", f"{stage.configure} {stage.build}")
    return stage.build_dir or (unquote(named[1]) if named else None)


def _for_architectures(stage: Stage, names: Sequence[str]) -> Stage:
    """The last -D of a variable wins, so ours go at the end of the command."""
    settings = architectures.cmake_settings(names)
    options = "".join(f" -D{name}={shlex.quote(value)}" for name, value in settings.items())
    folder = _build_dir(stage)

    def rewritten(command: str | None) -> str | None:
        if command is None or not _CONFIGURES.search(command):
            return command
        command = _CONFIGURES.sub(lambda found: found[0] + options, command)
        return f"{codemodel.request(folder)}; {command}" if folder else command

    return replace(stage, configure=rewritten(stage.configure), build=rewritten(stage.build))


def _with_option(command: str, option: str) -> str:
    """What follows `--` belongs to Ninja or Make."""
    ours, separator, theirs = command.partition(" -- ")
    return ours + option + separator + theirs


def _shown_path(file: Path, slot: Slot) -> Path:
    homes = (home.resolve() for home in (slot.root, slot.folder))
    home = next((home for home in homes if file.resolve().is_relative_to(home)), None)
    return file.resolve().relative_to(home) if home else Path(file.name)
