"""Read the Makefiles that CMake generates.

They run one `make` for each target, so no single `make` ever knows the whole graph.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from gpusleuth.errors import InputError
from gpusleuth.formats.paths import absolute, name_of, read_build_file
from gpusleuth.stale.commands import shell
from gpusleuth.stale.graph import Graph, HeaderTable, PlainRecipe, Step
from gpusleuth.stale.readers import depfile

_RULE = re.compile(r"^([^\s#.$%][^\n]*+|\.\./[^\n]*+)((?>(?:\n\t[^\n]*+)*))", re.M)
_VARIABLE = re.compile(r"^(\w++) = ?(.*)", re.M)
_CMAKE_COMMAND = re.compile(r"^CMAKE_COMMAND = (.*)", re.M)
_REFERENCE = re.compile(r"\$(\$)|\$\((\w+)\)")
_QUOTED = re.compile(r'"((?>(?:[^"\\]++|\\.)*))"')
_LINK_SCRIPT = re.compile(r"(cd .* && )?.* -E cmake_link_script .*")
_DESCRIPTION = re.compile(r'-E cmake_echo_color .* "(.*)"')
_BOOKKEEPING = re.compile(r".*\.dir/(build|clean|depend|codegen|preinstall)|cmake_force")


def read_graph(root: str) -> Graph:
    index = read_build_file(f"{root}/CMakeFiles/Makefile.cmake")
    if "CMAKE_MAKEFILE_DEPENDS" not in index:
        raise InputError(f"{root}/CMakeFiles/Makefile.cmake is damaged.", "Run CMake again.")
    waits_for = _target_order(root)
    table = HeaderTable()
    steps: dict[str, Step] = {}
    for info in _list(index, "CMAKE_DEPEND_INFO_FILES"):
        folder = os.path.dirname(absolute(root, info))
        for step in _Target(root, folder, table).steps(waits_for[f"{folder}/all"]):
            # A custom command is written out again for each target that lists its output.
            steps.setdefault(step.output, step)
    configured = [absolute(root, name) for name in _list(index, "CMAKE_MAKEFILE_PRODUCTS")]
    configure = Step([f"{root}/Makefile", *configured], always=True)
    inputs = [absolute(root, name) for name in _list(index, "CMAKE_MAKEFILE_DEPENDS")]
    graph = Graph(root, [*steps.values(), configure], table.ids, configure_inputs=inputs)
    cmake = _CMAKE_COMMAND.search(read_build_file(f"{root}/Makefile"))
    recipe = PlainRecipe(f"{cmake[1] if cmake else 'cmake'} .")
    graph.configure = Step([f"{root}/CMakeFiles/Makefile.cmake"], inputs, recipe=recipe)
    return graph


def _list(script: str, name: str) -> list[str]:
    """The quoted values that follow `name` in one of CMake's generated scripts."""
    found = re.search(rf'\b{name}\n((?>(?:\s*+"(?>(?:[^"\\]++|\\.)*)")*))', script)
    return [re.sub(r"\\(.)", r"\1", item) for item in _QUOTED.findall(found[1])] if found else []


def _target_order(root: str) -> dict[str, list[str]]:
    order: dict[str, list[str]] = defaultdict(list)
    for targets, names in depfile.rules(read_build_file(f"{root}/CMakeFiles/Makefile2")):
        if len(targets) == 1 and targets[0].endswith(".dir/all"):
            order[absolute(root, targets[0])] += [absolute(root, name) for name in names]
    return order


class _Target:
    def __init__(self, root: str, folder: str, table: HeaderTable) -> None:
        self._root, self._folder, self._table = root, folder, table
        self._name = name_of(folder).removesuffix(".dir")
        self._binary_dir = os.path.dirname(os.path.dirname(folder))
        self._makefile = read_build_file(f"{folder}/build.make")
        self._info = read_build_file(f"{folder}/DependInfo.cmake")
        flags = read_build_file(f"{folder}/flags.make", required=False)
        self._variables = dict(_VARIABLE.findall(f"{self._makefile}\n{flags}"))

    def steps(self, waits_for: list[str]) -> list[Step]:
        steps = list(self._commands())
        # The target's generated files are all made before any of its objects.
        generated = dict.fromkeys(filter(self._generates, steps))
        made_first = [output for step in generated for output in step.outputs]
        byproducts = self._byproducts(steps)
        grouping = [Step(byproducts, made_first)] if byproducts else []
        grouping.append(Step([f"{self._folder}/depend"], [*made_first, *byproducts], waits_for))
        for step in steps:
            step.order_only = waits_for if step in generated else [f"{self._folder}/depend"]
        finished = [f"{self._folder}/depend", *(step.output for step in steps)]
        return [*steps, *grouping, Step([f"{self._folder}/all"], order_only=finished)]

    def _generates(self, step: Step) -> bool:
        is_object = step.output.startswith(f"{self._folder}/")
        return not is_object and f"{self._folder}/link.txt" not in step.inputs

    def _commands(self) -> Iterator[Step]:
        inputs, recipes = self._rules()
        discovered = self._discovered()
        pairs = _list(self._info, "CMAKE_MULTIPLE_OUTPUT_PAIRS")
        first_output = dict(zip(pairs[::2], pairs[1::2], strict=False))
        for output, lines in recipes.items():
            if output in first_output or f"{self._root}/cmake_force" in inputs[output]:
                continue
            outputs = [output, *(extra for extra, first in first_output.items() if first == output)]
            yield Step(
                outputs,
                inputs[output],
                recipe=self._recipe(lines),
                discovered=self._table.add(path for o in outputs for path in discovered[o]),
                always=output == self._folder.removesuffix(".dir"),
                goal=self._name,
            )

    def _rules(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        inputs: dict[str, list[str]] = defaultdict(list)
        recipes = {}
        for line, recipe in _RULE.findall(self._makefile):
            for targets, names in depfile.rules(line.replace("$(EQUALS)", "=")):
                if len(targets) != 1 or _BOOKKEEPING.fullmatch(targets[0]):
                    continue
                output = absolute(self._root, targets[0])
                inputs[output] += [absolute(self._root, name) for name in names]
                if recipe:
                    recipes[output] = recipe.split("\n\t")[1:]
        return inputs, recipes

    def _discovered(self) -> dict[str, list[str]]:
        """Taken from the depfiles, which CMake only folds into Makefiles in the next build."""
        found: dict[str, list[str]] = defaultdict(list)
        for targets, names in depfile.rules(
            read_build_file(f"{self._folder}/depend.make", required=False)
        ):
            for target in targets:
                found[absolute(self._root, target)] += [absolute(self._root, n) for n in names]
        entries = _list(self._info, "CMAKE_DEPENDS_DEPENDENCY_FILES")
        for output, form, name in zip(entries[1::4], entries[2::4], entries[3::4], strict=False):
            path = absolute(self._root, name)
            # A depfile that CMake has rewritten is relative to the top folder.
            base = self._root if "/CMakeFiles/d/" in path else self._binary_dir
            for targets, names in depfile.rules(read_build_file(path, required=False)):
                named = [absolute(base, target) for target in targets]
                for target in named if form == "custom" else [absolute(self._root, output)]:
                    found[target] += [absolute(base, name) for name in names]
        return found

    def _byproducts(self, steps: list[Step]) -> list[str]:
        """Only the script that cleans the target names them."""
        cleaned = _list(
            read_build_file(f"{self._folder}/cmake_clean.cmake", required=False), "REMOVE_RECURSE"
        )
        outputs = {output for step in steps for output in step.outputs}
        paths = [absolute(self._binary_dir, name) for name in cleaned]
        return [path for path in paths if path not in outputs and "/CMakeFiles/" not in path]

    def _recipe(self, lines: list[str]) -> PlainRecipe:
        commands, description = [], ""
        for line in lines:
            if said := _DESCRIPTION.search(line):
                description = said[1]
            elif link := _LINK_SCRIPT.fullmatch(line):
                script = read_build_file(f"{self._folder}/link.txt").splitlines()
                commands += [(link[1] or "") + command for command in script if command]
            elif "cmake_echo_color" not in line:
                commands.append(self._expand(line.lstrip("@")))
        return PlainRecipe(shell.in_turn(commands), description)

    def _expand(self, text: str, nested: bool = False) -> str:
        def value(reference: re.Match[str]) -> str:
            if reference[1]:
                return "$"
            if reference[2] == "MAKE":
                return "make"
            found = self._variables.get(reference[2], "").replace("\\#", "#")
            return found if nested else self._expand(found, nested=True)

        return _REFERENCE.sub(value, text)
