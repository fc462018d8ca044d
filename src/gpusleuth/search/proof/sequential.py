"""A sequential test of whether runs behave like the old end or like the new."""

import math

import numpy as np

from gpusleuth.search.bayes.posterior import Posterior, Tally

#: A point that is still undecided after this many runs fails at a rate between the ends'.
MOST_RUNS_PER_POINT = 1000


class SequentialTest:
    """Evidence is in nats: the logarithm of a Bayes factor, at the rates that the search saw."""

    def __init__(self, posterior: Posterior, confidence: float) -> None:
        self._model = posterior.model
        self._log_weights = np.log(np.maximum(posterior.rate_weights(), 1e-300))
        #: Enough to accept what was expected.
        self.enough = -math.log(1 - confidence)
        #: Enough to accept the opposite, which costs another search.
        self.surprise = self.enough + 1

    def support(self, tally: Tally, *, like_new: bool) -> float:
        new, old = (
            np.logaddexp.reduce(self._log_weights + side.log_likelihood(*tally))
            for side in (self._model.after, self._model.before)
        )
        return float(new - old if like_new else old - new)


def next_runs(tally: Tally) -> int:
    return max(1, tally.runs // 4)
