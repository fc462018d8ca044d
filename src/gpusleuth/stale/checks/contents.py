"""Outputs whose own contents show that today's command did not make them."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.formats.paths import absolute, name_of
from gpusleuth.kernels.containers import archive, binary
from gpusleuth.kernels.malformed import reading
from gpusleuth.stale.commands import shell
from gpusleuth.stale.commands.reader import ARCHIVER, with_response_files
from gpusleuth.stale.commands.reads import Reads
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

_NAMES_TARGET = re.compile(
    r"--?(arch|code|gencode|generate-code|gpu-\w+|(offload|cuda-gpu)-arch)\b"
)
_MACHINE = re.compile(r"sm_\d+|gfx[\da-f]{3,4}")


def find(folder: BuildFolder) -> Iterator[Fault]:
    for step in folder.built:
        try:
            with reading(step.output):
                yield from _leftover_members(folder, step)
                if folder.forgets_commands and folder.reads(step).device_passes:
                    yield from _other_architectures(folder, step)
        except (InputError, OSError):
            # These checks only add to what the graph shows.
            continue


def members_given(folder: BuildFolder, step: Step) -> Counter[str] | None:
    """What the step adds to its archive. None unless it adds to the one that is already there."""
    if not step.recipe or not step.output.endswith(".a") or folder.cmake:
        return None
    given: Counter[str] = Counter()
    for call in shell.invocations(step.recipe.command, folder.root):
        words = list(with_response_files(call, Reads()))
        names_it = step.output in (absolute(call.cwd, word) for word in words)
        if call.computed or (names_it and call.program == "rm"):
            return None
        if names_it and ARCHIVER.fullmatch(call.program):
            given |= Counter(map(name_of, words))
    return given or None


def _leftover_members(folder: BuildFolder, step: Step) -> Iterator[Fault]:
    if not (given := members_given(folder, step)):
        return
    data = binary.map_file(Path(step.output))
    is_archive = bytes(data[:8]) in (archive.MAGIC, archive.THIN_MAGIC)
    held = Counter(name_of(name) for name, _ in archive.members(data)) if is_archive else Counter()
    # A thin archive takes in the members of another, and other rules may add theirs.
    extra = [name for name in held - given if not name.startswith("__.SYMDEF")]
    takes_archives = sum(name.endswith(".a") for name in given) > 1
    for name in extra if extra and not takes_archives and _is_sole_writer(folder, step) else ():
        what = "an old copy of " * (name in given) + name
        cause = f"{folder.show(step.output)} holds {what}, which a clean build would not put there."
        member = os.path.join(os.path.dirname(next(iter(step.inputs), step.output)), name)
        yield Fault("leftover-member", step, member, cause, stale=True, confirmed=True)


def _is_sole_writer(folder: BuildFolder, step: Step) -> bool:
    name = name_of(step.output)
    return not any(
        ARCHIVER.fullmatch(call.program)
        and step.output in (absolute(call.cwd, word) for word in call.arguments)
        and not call.program.endswith(("ranlib", "strip"))
        for other in folder.graph.commands
        if other is not step and other.recipe and name in other.recipe.command
        for call in shell.invocations(other.recipe.command, folder.root)
    )


def _other_architectures(folder: BuildFolder, step: Step) -> Iterator[Fault]:
    words = [word for call in folder.compiler_calls(step) for word in call.words]
    flags = " ".join(
        word
        for before, word in zip(["", *words], words, strict=False)
        if _NAMES_TARGET.match(word) or _NAMES_TARGET.fullmatch(before)
    )
    wanted = set(_MACHINE.findall(flags))
    if not wanted or step in folder.pending:
        return
    images = binary.find_images(binary.map_file(Path(step.output)), Path(step.output).parent)
    held = {name for _, image in images for name in _MACHINE.findall(image.arch)}
    if held and (missing := wanted - held):
        cause = (
            f"{folder.show(step.output)} holds code for {', '.join(sorted(held))}, but its command"
            f" now asks for {', '.join(sorted(missing))}. Make does not notice a changed command."
        )
        yield Fault("changed-command", step, None, cause, True, confirmed=True, passing=True)
