"""What a count of failures says about their rate."""

import math

from gpusleuth.flake.results import Rate

_Z_95 = 1.959964


def rate_of(failures: int, runs: int) -> Rate | None:
    if not runs:
        return None
    rate, weight = failures / runs, _Z_95**2 / runs
    centre = (rate + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    low = 0.0 if failures == 0 else centre - margin
    high = 1.0 if failures == runs else centre + margin
    return Rate(runs, failures, rate, low, high)


def could_hide(clean_runs: int) -> float:
    """The failure rate at which this many passes in a row have a chance of 5%."""
    return 1 - math.pow(0.05, 1 / clean_runs)
