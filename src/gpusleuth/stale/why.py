"""One output's inputs, and which of them changed after it was made."""

import os
from collections.abc import Iterable
from datetime import datetime

from gpusleuth.errors import InputError
from gpusleuth.formats.paths import absolute, displayable
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.stale.result import Explanation, Input


def find_step(folder: BuildFolder, name: str) -> Step:
    """`name` is a path from the build folder or from here, a target, or the end of a path."""
    graph = folder.graph
    for path in (absolute(folder.root, name), folder.spelled(os.path.realpath(name))):
        step = graph.producer.get(path)
        if step and not step.recipe and len(step.inputs) == 1:
            step = graph.producer.get(step.inputs[0])
        if step and step.recipe:
            return step
    matches = {p: step for step in graph.commands for p in step.outputs if p.endswith(f"/{name}")}
    if len(set(matches.values())) == 1:
        return matches.popitem()[1]
    if matches:
        some = ", ".join(folder.show(path) for path in sorted(matches)[:5])
        raise InputError(f"Several outputs are called {name}.", f"Name one of them: {some}")
    raise InputError(
        f"No rule in {folder.root} makes {name}.", "Give the file's path from the build folder."
    )


def explain(folder: BuildFolder, step: Step, faults: Iterable[Fault]) -> Explanation:
    assert step.recipe
    graph, built = folder.graph, folder.built.get(step)
    declared = [p for p in graph.declared(step) if not graph.is_alias(p) or os.path.isfile(p)]
    unlisted = [f.input for f in faults if f.step is step and f.from_read and f.input]

    def described(paths: Iterable[str]) -> tuple[Input, ...]:
        inputs = [_input(folder, step, path) for path in dict.fromkeys(paths)]
        return tuple(sorted(inputs, key=lambda entry: not entry.newer))

    return Explanation(
        output=displayable(step.output),
        command=displayable(step.recipe.command),
        built=(built and datetime.fromtimestamp(built / 1e9).astimezone().isoformat()) or None,
        will_rebuild=not folder.is_settled(step),
        declared=described(declared),
        order_only=described(p for p in graph.order_only_files(step) if p not in declared),
        discovered=described(graph.discovered(step)),
        undeclared=described(unlisted),
    )


def _input(folder: BuildFolder, step: Step, path: str) -> Input:
    shown = displayable(path)
    if not folder.times.exists(path):
        return Input(shown, None, "missing")
    if step not in folder.built:
        return Input(shown, None)
    if folder.times.mtime(path) > folder.built[step]:
        return Input(shown, True)
    if folder.changed_since_built(step, path):
        return Input(shown, False, "changed later, but bears an older time")
    return Input(shown, False)
