"""The build command of a mix: copy the good folder, put in bad objects, and link again.

The build tool is never run, since it would compile the objects that were put in once more.
"""

import itertools
import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from gpusleuth import process
from gpusleuth.errors import GpusleuthError, InputError
from gpusleuth.formats.paths import is_under
from gpusleuth.records import Record
from gpusleuth.spaces.objects import plan as plans
from gpusleuth.spaces.objects.plan import Command, Object, Plan

#: With these in a copy, a test that builds would write to the user's folder.
_BUILD_FILES = {"build.ninja", "Makefile", ".ninja_deps", ".ninja_log", "CMakeCache.txt"}
_BEFORE_A_VALUE = ("-Xlinker", "-Map")
_LONGEST_TEXT_BYTES = 16 << 20
#: The system refuses a command line of about twice this.
_LONGEST_COMMAND_BYTES = 1 << 20


class Mix(Record, frozen=True, omit_defaults=True):
    good: str
    bad: str
    plan: str
    #: In hexadecimal, a bit for each of the plan's objects that is taken from the bad build.
    taken: str = "0"
    #: One object gets more than that: its place in the plan, and what is done to it.
    subject: int | None = None
    compiled_by: Command | None = None
    #: How many of its inline functions it must leave to the other objects' copies.
    yielded: int = 0
    #: Whether the plan has the bad build's links, since the good one's refuse its objects.
    bad_links: bool = False

    def taking(self, indices: Collection[int]) -> "Mix":
        return msgspec.structs.replace(self, taken=f"{sum(1 << index for index in indices):x}")

    def load(self) -> Plan:
        if plan := plans.load(self.plan, self.good, self.bad, bad_links=self.bad_links):
            return plan
        raise _changed(self.bad)

    def as_values(self) -> dict[str, str | tuple[str, ...]]:
        """For the placeholders of `build_command`."""
        return {"mix": msgspec.json.encode(self).decode(), "flags": ()}


def build_command(*, with_flags: bool = False) -> str:
    """`-P` keeps modules in the user's folder from shadowing ours."""
    program = shlex.join([sys.executable, "-P", "-m", "gpusleuth.spaces.objects.mixing"])
    return f"{program} {{mix}} {{build}}" + " {flags}" * with_flags


class Mixer:
    def __init__(self, mix: Mix, folder: str, flags: Sequence[str]) -> None:
        self._mix = mix
        self._plan = mix.load()
        self._folder = folder
        self._flags = flags
        self._good_folder = plans.mentions_of(self._plan.good)
        bits = int(mix.taken, 16)
        self._taken = [each for index, each in enumerate(self._plan.objects) if bits >> index & 1]

    def run(self) -> None:
        plan = self._plan
        for each in plan.objects:
            for root, stamp in ((plan.good, each.good), (plan.bad, each.bad)):
                if stamp and plans.stamp_of(f"{root}/{each.path}") != stamp:
                    raise _changed(root)
        self._copy_good_folder()
        for each in self._taken:
            if each.bad:
                shutil.copyfile(f"{plan.bad}/{each.path}", self._place_for(each))
        for each in plan.objects:
            if each.compiled_by:
                self._compile(each, each.compiled_by[each in self._taken])
        if self._mix.subject is not None:
            self._alter(plan.objects[self._mix.subject])
        for command in plan.links:
            self._link(command)

    def _moved(self, text: str) -> str:
        return self._good_folder.sub(lambda _: self._folder, text)

    def _place_for(self, each: Object) -> Path:
        place = Path(self._folder, each.path)
        if not place.resolve().is_relative_to(self._folder):
            raise InputError(f"{each.path} lies behind a link that leaves the build folder.")
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def _copy_good_folder(self) -> None:
        plan = self._plan
        remade = {command.output for command in plan.links}
        remade |= {f"{plan.good}/{each.path}" for each in self._taken}
        for parent, folders, files in os.walk(plan.good):
            copy = self._folder + parent.removeprefix(plan.good)
            os.makedirs(copy, exist_ok=True)
            folders[:] = [name for name in folders if not self._is_foreign(f"{parent}/{name}")]
            for name in (*folders, *files):
                source, target = f"{parent}/{name}", f"{copy}/{name}"
                if name in _BUILD_FILES or source in remade:
                    continue
                if os.path.islink(source):
                    leads_to = os.path.normpath(os.path.join(parent, os.readlink(source)))
                    os.symlink(self._moved(leads_to), target)
                elif os.path.isfile(source):
                    self._copy_file(source, target)

    def _is_foreign(self, folder: str) -> bool:
        """The other build, or gpusleuth's home, may lie inside the good one."""
        holds_mix = f"{self._folder}/".startswith(f"{folder}/")
        return holds_mix or folder == self._plan.bad or folder.endswith("/.git")

    def _copy_file(self, source: str, target: str) -> None:
        """Scripts and CTest's files name the folder, and must lead to the mix instead."""
        status = os.stat(source)
        if _is_text(source) and status.st_size < _LONGEST_TEXT_BYTES:
            text = os.fsdecode(Path(source).read_bytes())
            Path(target).write_bytes(os.fsencode(self._moved(text)))
        else:
            shutil.copyfile(source, target)
        os.chmod(target, status.st_mode & 0o777 | 0o200)

    def _compile(self, each: Object, command: Command, flags: Sequence[str] = ()) -> None:
        words = list(command.words)
        if each.compiled_by:
            in_good = command.moved(self._plan.bad, self._plan.good).words
            pairs = zip(words, map(self._moved, in_good), strict=True)
            words = [moved if word.startswith("-D") else word for word, moved in pairs]
        words[words.index("-o") + 1] = str(self._place_for(each))
        _run([*words, *flags], command.folder)

    def _alter(self, each: Object) -> None:
        file = self._place_for(each)
        if command := self._mix.compiled_by:
            self._compile(each, command, self._flags)
        if self._mix.yielded:
            from gpusleuth.spaces.objects import inline_functions

            functions = inline_functions.shared_by(each, self._plan)[: self._mix.yielded]
            file.write_bytes(inline_functions.yielding(file.read_bytes(), functions))

    def _link(self, command: Command) -> None:
        taken = msgspec.structs.replace(command, words=tuple(self._with_objects_taken(command)))
        moved = taken.moved(self._plan.good, self._folder)
        folder, words = moved.folder, self._with_private_files(moved)
        if command.output and not command.output.endswith(".o"):
            # A sanitizer's library, or the limit on LTO's passes and the `-v` that shows whose.
            for_linker = [flag for flag in self._flags if flag.startswith("-Wl,")]
            words += for_linker + ["-v"] * (bool(for_linker) and "-v" in self._flags)
        if sum(map(len, words)) > _LONGEST_COMMAND_BYTES:
            Path(folder, "mix.rsp").write_bytes(os.fsencode(shlex.join(words[1:])))
            words[1:] = ["@mix.rsp"]
        _run(words, folder, moved.stdout)

    def _with_private_files(self, command: Command) -> list[str]:
        """An option may name a file that the linker writes, such as a map among the sources.

        A copy of each text file outside the mix serves whether it is read or written.
        """

        def private(part: re.Match[str]) -> str:
            path = os.path.realpath(command.path_of(part[0]))
            if is_under(path, self._folder) or not os.path.isfile(path) or not _is_text(path):
                return part[0]
            copy = Path(self._folder, "outside-files", path.lstrip("/"))
            copy.parent.mkdir(parents=True, exist_ok=True)
            return str(shutil.copyfile(path, copy))

        words = [command.words[0]]
        for before, word in itertools.pairwise(command.words):
            is_for_linker = word.startswith(("-Wl,", "--", "-Map=")) or before in _BEFORE_A_VALUE
            words.append(re.sub(r"[^,=]+", private, word) if is_for_linker else word)
        return words

    def _with_objects_taken(self, command: Command) -> Sequence[str]:
        """The bad build may have objects that the good one lacks, and lack some that it has."""
        root, instead = self._plan.good, dict[str, list[str]]()
        for each in self._taken:
            if each.beside:
                beside = f"{root}/{each.beside}"
                instead.setdefault(beside, [beside]).append(f"{root}/{each.path}")
            elif not each.bad:
                instead[f"{root}/{each.path}"] = []
        if not instead:
            return command.words
        return [new for w in command.words for new in instead.get(command.path_of(w), [w])]


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.read(4096) and not path.endswith((".o", ".obj", ".a"))


def _run(words: Sequence[str], folder: str, stdout: str | None = None) -> None:
    """This process's output is the build's log."""
    log = sys.stdout.buffer
    log.write(os.fsencode(f"+ {shlex.join(words)[:2000]}\n"))
    ended = process.capture(words, cwd=Path(folder), check=False)
    if stdout:
        Path(stdout).write_bytes(ended.stdout)
    log.write(ended.stderr if stdout else ended.stdout + ended.stderr)
    log.flush()
    if ended.status:
        sys.exit(1)


def _changed(folder: str) -> InputError:
    return InputError(f"{folder} has been built again since this run began.", "Start a new run.")


if __name__ == "__main__":
    try:
        Mixer(msgspec.json.decode(sys.argv[1], type=Mix), sys.argv[2], sys.argv[3:]).run()
    except GpusleuthError as error:
        sys.exit(f"error: {error.message} {error.remedy}")
