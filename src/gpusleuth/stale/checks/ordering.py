"""Generated headers that a step reads without waiting for the rule that makes them."""

from collections.abc import Iterator

import numpy as np

from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Graph, Step


def find(folder: BuildFolder) -> Iterator[Fault]:
    graph = folder.graph
    makers = {path: graph.producer[path] for path in graph.headers if path in graph.producer}
    generated = [path for path, maker in makers.items() if maker.recipe or maker.inputs]
    if not generated:
        return
    bits = {maker: 1 << n for n, maker in enumerate(dict.fromkeys(map(makers.get, generated)))}
    waits = _Waits(graph, bits)
    step_indexes, header_ids = graph.mentions_of(generated)
    # The objects of one target wait for the same rules, so each pair is judged once for them all.
    kinds: dict[int, int] = {}
    kind_of_step = np.zeros(len(graph.steps), np.int64)
    for index in np.unique(step_indexes).tolist():
        kind_of_step[index] = kinds.setdefault(waits.of(graph.steps[index]), len(kinds))
    pairs = kind_of_step[step_indexes] * len(graph.headers) + header_ids
    awaited = list(kinds)
    unordered = [
        pair
        for pair in np.unique(pairs).tolist()
        if not awaited[pair // len(graph.headers)]
        & bits[makers[graph.headers[pair % len(graph.headers)]]]
    ]
    for place in np.flatnonzero(np.isin(pairs, unordered)).tolist():
        step, header = graph.steps[step_indexes[place]], graph.headers[header_ids[place]]
        if step in folder.built:
            yield _fault(folder, step, header)


def _fault(folder: BuildFolder, step: Step, header: str) -> Fault:
    cause = (
        f"{folder.show(step.output)} reads the generated file {folder.show(header)}, but no edge"
        " leads to its rule, so a clean build passes only in a lucky order."
    )
    maker = folder.graph.producer[header]
    return Fault("missing-edge", step, header, cause, confirmed=True, maker=maker)


class _Waits:
    """Which of the marked steps are done once a step is, as a set of bits."""

    def __init__(self, graph: Graph, bits: dict[Step | None, int]) -> None:
        self._producer, self._bits = graph.producer, bits
        self._known: dict[Step, int] = {}

    def of(self, start: Step) -> int:
        # No recursion: chains of targets run deeper than Python's stack.
        known, stack, opened = self._known, [start], set()
        while stack:
            step = stack[-1]
            paths = (*step.inputs, *step.order_only)
            before = [other for other in map(self._producer.get, paths) if other]
            if step not in opened:
                opened.add(step)
                if waiting := [o for o in before if o not in known and o not in opened]:
                    stack += waiting
                    continue
            found = self._bits.get(step, 0)
            for other in before:
                found |= known.get(other, 0)
            known[stack.pop()] = found
        return known[start]
