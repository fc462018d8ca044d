"""Notice workers that judge one point differently, since no search across them can be right."""

import itertools

from gpusleuth.search.evidence.state import SearchState


def describe_disagreement(state: SearchState) -> str | None:
    for point, evidence in state.evidence.items():
        pairs = itertools.permutations(evidence.clean_by_worker.items(), 2)
        for (worker, here), (other, there) in pairs:
            if here.fails_surely_more_than(there):
                return (
                    f"The workers differ: built from clean, {state.space.label(point)} failed "
                    f"{here.failures} of {here.runs} runs on {worker}, and {there.failures} of "
                    f"{there.runs} on {other}. Bisect again on workers that are alike; "
                    "--resource chooses them."
                )
    return None
