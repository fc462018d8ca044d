"""What a count of failures says about their rate."""

from gpusleuth.flake.results import Rate
from gpusleuth.stats import wilson_interval


def rate_of(failures: int, runs: int) -> Rate | None:
    if not runs:
        return None
    return Rate(runs, failures, failures / runs, *wilson_interval(failures, runs))
