"""Build one source file at both sides, by its entry in compile_commands.json."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from gpusleuth import process, storage
from gpusleuth.diff.building import architectures, compile_entry
from gpusleuth.diff.building.checkout import Side, SideCheckout, foreign_folders
from gpusleuth.diff.building.compile_entry import Entry, Relocation
from gpusleuth.diff.building.failure import build_failure
from gpusleuth.errors import CouldNotTell, InputError
from gpusleuth.events import Listener, Progress
from gpusleuth.git import Repository
from gpusleuth.stale.readers import depfile
from gpusleuth.workspace.outdated import CMAKE_FILES
from gpusleuth.workspace.recipe import is_under
from gpusleuth.workspace.slot import lease
from gpusleuth.workspace.worktree import Revision, changed_between

DATABASE = "compile_commands.json"
_NO_INPUTS = {".md", ".rst", ".cu", ".cuh", ".hip"}
_CMAKE_OBJECT = re.compile(r"(?:[^-].*/)?CMakeFiles/([^/]+)\.dir/.*\.o")


class SourceBuild:
    def __init__(
        self, repository: Repository, source: Path, folders: Sequence[Path], target: str | None
    ) -> None:
        self._repository = repository
        self._source = source if source.exists() else repository.root / source
        self.warnings: list[str] = []
        #: The private checkouts that were built in.
        self.roots: set[str] = set()
        #: Generated files that both sides read as they are, though their inputs may have changed.
        self.outdated: list[Path] = []
        self.folder, self._entry = self._find_entry(folders, target)

    def _find_entry(self, folders: Sequence[Path], target: str | None) -> tuple[Path, Entry]:
        databases = [folder / DATABASE for folder in folders if (folder / DATABASE).is_file()]
        if not databases:
            raise InputError(
                f"--source needs a {DATABASE}, and none was found.",
                "Configure with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, and pass --build-dir.",
            )
        for database in databases:
            entries = compile_entry.entries_for(database, self._source)
            entries = [
                e for e in entries if not target or f"/{target}.dir/" in " ".join(e.arguments)
            ]
            if len(entries) > 1:
                self.warnings.append(
                    f"{database} compiles {self._source.name} in {len(entries)} ways; the first "
                    "was used. --target chooses another."
                )
            if entries:
                return database.parent, entries[0]
        raise InputError(
            f"{databases[0]} has no entry for {self._source}"
            + (f" in {target}." if target else "."),
            "Name a file that the build compiles (for a header, one that includes it).",
        )

    def detect_architectures(self) -> list[str]:
        return architectures.detect([" ".join(self._entry.arguments)])

    def build(
        self, sides: Sequence[Side], names: Sequence[str], out: Path, listener: Listener
    ) -> None:
        with lease(storage.space_for(self._repository.root) / "diff") as folder:
            checkout = SideCheckout(folder.resolve() / "src", self._repository)
            foreign = foreign_folders(self._repository)
            self.roots.add(str(checkout.root))
            relocation = Relocation(self._repository.root, checkout.root, foreign)
            trees, read = [], set()
            for side in sides:
                listener.progress(Progress(f"Compiling {self._source.name} at {side.label}"))
                checkout.side = side
                trees.append(checkout.check_out(Revision(side.commit)))
                files = self._compile(side, relocation, names, folder / "work", out)
                self._require_own_files(side, files, relocation)
                read |= files
            changed = changed_between(checkout.root, *trees)
            unread = [path for path in changed if (checkout.root / path).resolve() not in read]
            self.outdated = self._outdated(read, unread)
            if len(unread) == len(changed) and not self.outdated:
                raise self._nothing_read(changed)
        if any(is_under(path, CMAKE_FILES) for path in changed):
            self.warnings.append("CMake files changed too; --target would see any new flags.")

    def _outdated(self, read: set[Path], unread: Sequence[str]) -> list[Path]:
        """A generator may read anything, so nearly any changed file may be its input."""
        if all(Path(path).suffix in _NO_INPUTS for path in unread):
            return []
        build_folder = self.folder.resolve()
        if self._repository.root.is_relative_to(build_folder):
            # Here a generated file is missing from our checkout, and the compiler says so.
            return []
        return sorted(path for path in read if path.is_relative_to(build_folder))

    def cmake_target(self) -> str | None:
        """The least that CMake can build which holds this file: with Ninja, its object alone."""
        found = next(filter(None, map(_CMAKE_OBJECT.fullmatch, self._entry.arguments[::-1])), None)
        if not found or not (self.folder / "CMakeCache.txt").exists():
            return None
        return found[0] if (self.folder / "build.ninja").exists() else found[1]

    def _compile(
        self, side: Side, relocation: Relocation, names: Sequence[str], work: Path, out: Path
    ) -> set[Path]:
        """Returns the files that the compiler read."""
        if not Path(relocation.path(self._source)).exists():
            raise InputError(
                f"{self._source} does not exist at {side.label}.", "Compare a --target instead."
            )
        arguments = relocation.arguments(self._entry)
        commands = [arguments]
        if names and set(names) != set(self.detect_architectures()):
            commands = compile_entry.for_architectures(arguments, names)
        read = set()
        for number, command in enumerate(commands):
            storage.remove(work)
            work.mkdir()
            # Clang lists what the host pass read, unless there is only the device pass.
            is_hip = "hip" in command or self._source.suffix == ".hip" or "hipcc" in command[0]
            command += ["--cuda-device-only"] * (is_hip and "nvcc" not in command[0])
            command += ["-MD", "-MF", "unit.d", "-o", "unit.o"]
            log = out / f"{side.name}.log"
            if not process.run_shell(shlex.join(command), log=log, cwd=work).ok:
                raise build_failure(side, log)
            suffix = f"-{number}" if number else ""
            (out / side.name / f"{self._source.stem}{suffix}.o").write_bytes(
                (work / "unit.o").read_bytes()
            )
            listed = depfile.prerequisites((work / "unit.d").read_text(errors="surrogateescape"))
            read |= {(work / path).resolve() for path in listed}
        return read

    def _require_own_files(self, side: Side, read: set[Path], relocation: Relocation) -> None:
        """Our checkout may lie inside the user's, when their home folder is a repository."""
        ours = storage.home().resolve()
        if stray := sorted(
            p for p in read if relocation.is_source(p) and not p.is_relative_to(ours)
        ):
            raise CouldNotTell(
                f"The build of {side.label} read {stray[0]} from your checkout, not its own copy.",
                "An absolute #include, a generated header or CPATH leads there. Use --target.",
            )

    def _nothing_read(self, changed: Sequence[str]) -> CouldNotTell:
        listed = ", ".join(changed[:5]) + (", ..." if len(changed) > 5 else "")
        return CouldNotTell(
            f"Neither build of {self._source.name} read a changed file "
            f"({f'changed: {listed}' if changed else 'the two sides have the same files'}).",
            "Choose a --source that includes the change, or a --target if the build changed.",
        )
