"""The exact probes of some seeded searches, so that a change of the search is never an accident.

After a deliberate one, record them again: `PYTHONPATH=tests python tests/bisect/<this file>`.
"""

import itertools
import random
from pathlib import Path

from simulation import Graph, World, simulate

from gpusleuth.search.entries import Built, Ran

RECORDED = Path(__file__).with_name("recorded_probes.txt")
RATES = [(0, 1), (0, 0.4), (0.1, 0.7)]


def probes_of(seed):
    rng = random.Random(seed)
    graph = Graph.tangled(rng, 120) if seed % 2 else Graph.straight(200)
    start = rng.randrange(1, 100)
    broken = frozenset(map(str, range(start, start + (seed % 4 > 1) * 20)))
    world = World(graph, str(rng.randint(1, 120)), rng, *RATES[seed % 3], unbuildable=broken)
    simulated = simulate(world, width=1 + 2 * (seed % 5 == 4))
    seen = [entry for entry in simulated.state.entries if isinstance(entry, Built | Ran)]
    names = [f"{type(entry).__name__}:{entry.purpose}:{entry.point.inner_id}" for entry in seen]
    counted = [f"{name}x{len(list(same))}" for name, same in itertools.groupby(names)]
    return " ".join([*counted, simulated.conclusion.status, *sorted(simulated.named)])


def all_probes():
    return [probes_of(seed) for seed in range(15)]


def test_the_probes_are_those_recorded():
    assert all_probes() == RECORDED.read_text().splitlines()


if __name__ == "__main__":
    RECORDED.write_text("\n".join([*all_probes(), ""]))
