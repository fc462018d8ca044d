"""Ask GNU Make for the graph of a hand-written Makefile, without letting it run a recipe."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpusleuth import process, tools
from gpusleuth.errors import InputError
from gpusleuth.formats.build_folders import MAKEFILE_NAMES
from gpusleuth.formats.paths import SOURCE, absolute, read_text_if_any
from gpusleuth.stale.commands import shell
from gpusleuth.stale.graph import Graph, HeaderTable, PlainRecipe, Step
from gpusleuth.stale.readers import depfile

MAX_SECONDS = 120

_ENVIRONMENT = {"LC_ALL": "C", "MAKEFLAGS": "", "MFLAGS": "", "MAKELEVEL": ""}
#: Makefiles find their own folder from the last word of this list, so ours must not be in it.
_UNLIST = "MAKEFILE_LIST := $(filter-out $(lastword $(MAKEFILE_LIST)),$(MAKEFILE_LIST))\n"
#: Variables that stay the same from one build to the next.
_STEADY = {"PATH", "HOME", "PWD", "SHELL", "USER", "LANG", "TERM", "TMPDIR", "_", *_ENVIRONMENT}
_IN_BUILT_IN_RULES = {"CC", "CXX", "AR", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS"}
_SHELL_CALL = re.compile(r"\$[({]shell\s|^[\w ]+!=", re.M)
_STOP = "all makefiles are read"
_DATABASE = "\n# Make data base"
_READING = re.compile(r"^Reading makefile '(.*?)'(?: \(|\.\.\.)", re.M)
_DEFAULT_GOAL = re.compile(r"^\.DEFAULT_GOAL :?= (.+)", re.M)
_HEAD = re.compile(r"^([^\s#][^\n]*?)::?(?: ([^\n]*))?\n(?=#  |\t|\Z)", re.M)
_RECIPE_PLACE = re.compile(r"^#  recipe to execute \(from '(.*)', line (\d+)\)", re.M)
_ALSO_MAKES = re.compile(r"^#  Also makes: (.*)", re.M)
#: Make runs such lines even in a dry run.
_ALWAYS_RUN = re.compile(r"^\t(?:[@\s-]*\+|.*\$[({]MAKE[)}])", re.M)
_TRACE = re.compile(r"^.*: (?:update target '(.*?)' due to.*|target '(.*)' does not exist)\n", re.M)
_CHATTER = re.compile(r"^(?:make(?:\[\d+\])?: |#).*\n?", re.M)


@dataclass(frozen=True)
class _Rule:
    """An entry of the database that `make -p` prints."""

    target: str
    inputs: list[str]
    order_only: list[str]
    notes: str

    @property
    def is_phony(self) -> bool:
        return "#  Phony target" in self.notes

    @property
    def has_recipe(self) -> bool:
        return "#  recipe to execute" in self.notes


def find_makefile(folder: str) -> str | None:
    return next((name for name in MAKEFILE_NAMES if os.path.isfile(f"{folder}/{name}")), None)


def read_graph(root: str) -> Graph:
    # The error ends Make after it has read the makefiles, and before it would remake any.
    parsed = _make(root, f"$(error {_STOP})\n", ["--debug=v"])
    if _STOP not in parsed.error_text:
        reason = parsed.error_text.rpartition("\n")[2]
        raise InputError(f"Make cannot read the Makefile in {root}: {reason}")
    listing = os.fsdecode(parsed.stdout)
    makefiles = _READING.findall(listing)[:-1]
    traced, _, database = _dry_run(root, listing, makefiles).partition(_DATABASE)
    depfiles = [name for name in makefiles if name.endswith((".d", ".dep", ".Po", ".Plo"))]
    table = HeaderTable()
    builder = _StepBuilder(root, _commands(traced), depfiles, table)
    steps = builder.steps([rule for rule in _rules(database) if "%" not in rule.target])
    paths = [absolute(root, name) for name in makefiles if name not in depfiles]
    with_commands = [path for path in paths if re.search("[=\t;]", read_text_if_any(path))]
    graph = Graph(root, steps, table.ids, unwatched_rules=with_commands)
    _mark_varying(graph, listing, makefiles)
    # What Autoconf's makefiles are remade from is configuration, and no step to rerun.
    configuration = graph.upstream(Step((), [f"{root}/config.status"]), ordering=False)
    for path in configuration & graph.producer.keys():
        graph.producer[path].always = True
    return graph


def _mark_varying(graph: Graph, listing: str, makefiles: list[str]) -> None:
    """Find the commands that a dry run spells otherwise with no variables, or with no shell."""
    text = "\n".join(map(read_text_if_any, graph.unwatched_rules))
    names = sorted({*re.findall(r"\w+", text), *_IN_BUILT_IN_RULES} & os.environ.keys() - _STEADY)

    def changed_by(options: list[str]) -> set[Step]:
        if not options:
            return set()
        bare = _commands(_dry_run(graph.root, listing, makefiles, options).partition(_DATABASE)[0])
        return {s for s in graph.commands if s.recipe and bare.get(s.goal) != s.recipe.command}

    by_variable = changed_by([f"--eval=undefine {name}" for name in names])
    by_shell = changed_by(["SHELL=true"] if _SHELL_CALL.search(text) else [])
    for step in by_variable | by_shell:
        step.asks_shell = step in by_shell
        sources = [f"the variable {name}" for name in names if step in by_variable]
        sources += ["`$(shell)`"] if step.asks_shell else []
        step.varies = (
            f"its command depends on {' or '.join(sources)}, and Make does not remember"
            " the command that it ran"
        )


def _dry_run(root: str, listing: str, makefiles: list[str], settings: Sequence[str] = ()) -> str:
    """Have Make print the command of the default goal's steps, and of all else that is built."""
    rules = list(_rules(listing))
    muzzled = [rule.target for rule in rules if _ALWAYS_RUN.search(rule.notes)]
    built = [
        rule.target
        for rule in rules
        if (rule.has_recipe or rule.inputs) and os.path.isfile(absolute(root, rule.target))
    ]
    goals = [*_DEFAULT_GOAL.findall(listing), *built]
    extra = [f"{target}: private override SHELL := true" for target in muzzled]
    extra += [".PHONY: .asked", ".asked: " + " ".join(g.replace(" ", "\\ ") for g in goals)]
    options = ["-n", "-B", "-k", "--trace", *(f"--old-file={name}" for name in makefiles), ".asked"]
    return os.fsdecode(_make(root, "\n".join(extra) + "\n", [*settings, *options]).stdout)


def _make(root: str, extra_rules: str, options: list[str]) -> process.Output:
    with tempfile.NamedTemporaryFile(suffix=".mk") as extra:
        extra.write(os.fsencode(_UNLIST + extra_rules))
        extra.flush()
        files = ["-f", find_makefile(root) or "Makefile", "-f", extra.name]
        argv = [str(tools.require("make")), *files, "-p", "--no-print-directory", *options]
        return process.capture(
            argv, cwd=Path(root), env=_ENVIRONMENT, check=False, timeout=MAX_SECONDS
        )


def _rules(database: str) -> Iterator[_Rule]:
    for entry in database.partition("\n# Implicit Rules\n")[2].split("\n\n"):
        head = _HEAD.search(entry + "\n")
        if head and "# Not a target:" not in entry and not re.fullmatch(r"\.[A-Z_]+", head[1]):
            inputs, _, order_only = (head[2] or "").partition("|")
            yield _Rule(head[1], inputs.split(), order_only.split(), entry)


def _commands(traced: str) -> dict[str, str]:
    pieces = _TRACE.split(traced)
    commands = {}
    for updated, missing, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        lines = re.split(r"(?<!\\)\n", _CHATTER.sub("", text))
        commands[updated or missing] = shell.in_turn([line for line in lines if line.strip()])
    return commands


class _StepBuilder:
    def __init__(
        self, root: str, commands: dict[str, str], depfiles: list[str], table: HeaderTable
    ) -> None:
        self._root, self._commands, self._table = root, commands, table
        self._listed: dict[str, list[str]] = {}
        for name in depfiles:
            for targets, names in depfile.rules(read_text_if_any(absolute(root, name))):
                for target in self._paths(targets):
                    self._listed.setdefault(target, []).extend(self._paths(names))

    def steps(self, rules: list[_Rule]) -> list[Step]:
        phony = {rule.target for rule in rules if rule.is_phony}
        steps = [self._step(rule, phony) for rule in rules if rule.target != ".asked"]
        # Steps with commands come first, so that they are the producers of grouped targets.
        steps.sort(key=lambda step: step.recipe is None)
        return [step for step in steps if step.recipe or step.inputs or step.order_only]

    def _step(self, rule: _Rule, phony: set[str]) -> Step:
        others = [name for names in _ALSO_MAKES.findall(rule.notes) for name in names.split()]
        outputs = list(dict.fromkeys(self._paths([rule.target, *others])))
        discovered = self._listed.get(outputs[0], [])
        # Make lists a file once for each rule that names it, depfiles included.
        declared = Counter(self._paths(self._rejoined(rule.inputs))) - Counter(discovered)
        # A depfile names the source first, and no rule leaves that out.
        declared.update(path for path in discovered[:1] if SOURCE.fullmatch(path))
        command = self._commands.get(rule.target)
        place = _RECIPE_PLACE.search(rule.notes)
        return Step(
            outputs,
            list(declared),
            self._paths(self._rejoined(rule.order_only)),
            PlainRecipe(command) if command else None,
            self._table.add(discovered),
            always=rule.is_phony or not phony.isdisjoint(rule.inputs),
            goal=rule.target,
            location=f"{absolute(self._root, place[1])}:{place[2]}" if place else None,
        )

    def _rejoined(self, words: list[str]) -> list[str]:
        """The database does not escape the spaces in file names."""
        names, start = [], 0
        while start < len(words):
            spans = (" ".join(words[start:end]) for end in range(start + 1, start + 9))
            found = (name for name in spans if os.path.exists(absolute(self._root, name)))
            names.append(next(found, words[start]))
            start += names[-1].count(" ") + 1
        return names

    def _paths(self, names: list[str]) -> list[str]:
        return [absolute(self._root, name) for name in names]
