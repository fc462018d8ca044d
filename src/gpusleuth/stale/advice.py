"""Say how to fix each fault, and where."""

import os
import re
from functools import cached_property

from gpusleuth.formats.paths import displayable, name_of
from gpusleuth.stale.cmake_project import UNKNOWN, Use, may_name
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.stale.result import Finding, Kind

CLEAN_BUILDS = (
    "If the cause cannot be fixed, build from clean each time, and without a compiler cache,"
    " which can miss the same changes."
)

_TARGET_FOLDER = re.compile(r"CMakeFiles/([^/]+)\.dir/")
_AFTER_AN_UPGRADE = (
    "Rebuild {output}. Build tools do not notice when {input} is upgraded: after a change of"
    " toolchain, use a clean build."
)
_FOR_ANY_BUILD: dict[Kind, str] = {
    "mtime-backwards": (
        "Run `touch` on {input} and build again. Copy sources without their old times"
        " (`cp` without -p, `rsync` without -t, `tar -m`)."
    ),
    "future-time": "Set the clock right, delete {output} and build again.",
    "shadowed-header": (
        "Rebuild {output}, or rename {input} if it was not meant to take over. No rule can declare"
        " a file that does not exist yet."
    ),
    "unexplained-difference": (
        "Delete {output} and build again. Pass what it depends on in a declared file or on its"
        " command line; failing that, use clean builds."
    ),
    "appeared-header": "Rebuild {output}. No rule can declare a file that does not exist yet.",
    "changed-command": (
        "Delete {output} and build again. To have Make notice, write the command's flags and"
        " inputs to a file whenever they change, and make that file a prerequisite."
    ),
    "false-cache-hit": (
        "Delete {output}, and build with CCACHE_RECACHE=1 or SCCACHE_RECACHE=1. Keep nvcc out of"
        " ccache, which sees only one of its preprocessor passes."
    ),
}
_FOR_CMAKE: dict[Kind, str] = {
    "undeclared-include": (
        "Have the command write a depfile (`-d FILE` for TableGen, `-MD -MF FILE` for a compiler)"
        " and name it in DEPFILE, or add {input} to DEPENDS."
    ),
    "undeclared-output": "Add {input} to the BYPRODUCTS of the command that writes it.",
    "ordering-only": "Add the file {input} to DEPENDS: naming its target only orders the two.",
    "wrong-depfile": (
        "Have the DEPFILE list {input} by its absolute path, or add that file to DEPENDS."
    ),
    "leftover-header": (
        "Delete {input} and build again. If a command still writes it, add it to that command's"
        " BYPRODUCTS."
    ),
    "unchecked-glob": "Add CONFIGURE_DEPENDS to file(GLOB), or list the files; then run CMake.",
    "not-rebuilt": (
        "Clean the bot's build folder. If the edge is lacking, have the command write a DEPFILE,"
        " or add {input} to DEPENDS."
    ),
    "configure-input": "Append {input} to the directory's CMAKE_CONFIGURE_DEPENDS property.",
}
_FOR_PLAIN_RULES: dict[Kind, str] = {
    "undeclared-include": "Have the rule write and use a depfile, or add {input} to its inputs.",
    "undeclared-output": "Add {input} to the outputs of the rule that writes it.",
    "ordering-only": "Make {input} an ordinary input of {output}, not an order-only one.",
    "wrong-depfile": "Have the depfile list {input} by its absolute path, or declare it.",
    "leftover-header": "Delete {input} and build again.",
    "leftover-member": "Delete {output}, and have its rule remove it before `ar` runs.",
    "configure-input": "Add {input} to the files on which configuring depends.",
}


class Adviser:
    def __init__(self, folder: BuildFolder) -> None:
        self._folder = folder
        self._locations: dict[Step, str | None] = {}

    def finding(self, fault: Fault) -> Finding:
        to_change = fault.maker if fault.kind == "undeclared-output" else fault.step
        is_in_the_rules = fault.kind not in _FOR_ANY_BUILD and fault.kind != "leftover-header"
        location = fault.location or (self._locate(to_change) if is_in_the_rules else None)
        output = fault.step.output if fault.step else fault.output
        show = self._folder.show
        fix = self._remedy(fault).format(input=show(fault.input or ""), output=show(output or ""))
        return Finding(
            fault.kind,
            output and displayable(output),
            fault.input and displayable(fault.input),
            fault.stale,
            "confirmed" if fault.confirmed else "suspect",
            displayable(f"{fault.cause} {fault.evidence}".strip()),
            displayable(f"At {show(location)}: {fix}" if location else fix),
            location and displayable(location),
        )

    def _remedy(self, fault: Fault) -> str:
        if fault.passing and fault.input and self._folder.is_installed(fault.input):
            return _AFTER_AN_UPGRADE
        if fault.kind in _FOR_ANY_BUILD:
            return _FOR_ANY_BUILD[fault.kind]
        if not self._folder.cmake:
            return _FOR_PLAIN_RULES.get(fault.kind, "Add {input} to the inputs of {output}.")
        is_about_the_input = fault.kind in (
            "undeclared-output",
            "leftover-header",
            "unchecked-glob",
        )
        if is_about_the_input or not fault.step or not self._target_of(fault.step):
            return _FOR_CMAKE.get(fault.kind, "Add {input} to DEPENDS.")
        if fault.kind == "missing-edge" and not fault.from_read:
            return (
                "Add {input} to the target's sources, or use add_dependencies on a target that"
                " DEPENDS on it."
            )
        if _TARGET_FOLDER.search(fault.step.output):
            return "Add {input} to the OBJECT_DEPENDS property of the source file."
        return "Add {input} to the LINK_DEPENDS property of the target."

    def _target_of(self, step: Step) -> str | None:
        """The library or program that the step compiles for or links."""
        objects = [path for path in step.inputs if path.endswith(".o")]
        is_link = self._folder.reads(step).role == "link"
        found = _TARGET_FOLDER.search(objects[0] if is_link and objects else step.output)
        return found[1] if found else None

    def _locate(self, step: Step | None) -> str | None:
        if step is None or not self._folder.cmake:
            return step.location if step else None
        if step not in self._locations:
            target = self._target_of(step)
            uses = self._definitions.get(target, []) if target else self._commands_for(step)
            places = {use.call.location for use in uses}
            self._locations[step] = places.pop() if len(places) == 1 else None
        return self._locations[step]

    @cached_property
    def _definitions(self) -> dict[str | None, list[Use]]:
        found: dict[str | None, list[Use]] = {}
        for use in self._uses("add_executable", "add_library"):
            found.setdefault(use.arguments[0], []).append(use)
        return found

    @cached_property
    def _custom_commands(self) -> list[tuple[str, Use]]:
        return [
            (use.arguments[use.arguments.index("OUTPUT") + 1], use)
            for use in self._uses("add_custom_command")
            if "OUTPUT" in use.arguments[:-1]
        ]

    def _commands_for(self, step: Step) -> list[Use]:
        """The custom commands that fit best: by the output's name, then by its folder."""
        place = os.path.relpath(os.path.dirname(step.output), self._folder.root)
        source_folder = os.path.normpath(f"{self._folder.source_dir}/{place}")
        fitting = [
            ((len(name_of(name).replace(UNKNOWN, "")), use.source_dir == source_folder), use)
            for name, use in self._custom_commands
            if any(may_name(name, output) for output in step.outputs)
        ]
        best = max((fit for fit, _ in fitting), default=(0, False))
        return [use for fit, use in fitting if fit == best and any(best)]

    def _uses(self, *names: str) -> list[Use]:
        project = self._folder.cmake
        assert project
        calls = [call for name in names for call in project.calls(name)]
        return [use for call in calls for use in project.uses(call) if use.arguments]
