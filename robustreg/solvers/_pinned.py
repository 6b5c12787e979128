"""When an interior point has closed in on the wrong rows, and must be started again.

Mehrotra's method can cut the complementarity tenfold in a step, while a row far out in X lets the
coefficients only double. The complementarity may so be spent long before they have arrived, and
then every step ends at the nearest kink. The cure is a start whose complementarity exceeds the true
gap (Wright, 1997, "Primal-Dual Interior-Point Methods", chapter 6), which the objective bounds.
"""

import numpy as np

_SHORT, _IN_A_ROW = 0.1, 2
"""An iterate is pinned after this many steps in a row that went less than this share of the way."""

_AMPLE = 20
"""A new start has this many times the objective as its complementarity."""


class Pinning:
    """Watches the lengths of the steps.

    Steps can be short for other reasons too. So if a new start gains less than the complementarity
    had promised anyway, there is no other.
    """

    def __init__(self) -> None:
        self._n_short, self._to_beat = 0, np.inf

    def restart(self, length: float, complementarity: float, objective: float) -> float | None:
        """The complementarity to start again with after a step of this length, or None to go on."""
        self._n_short = self._n_short + 1 if length < _SHORT else 0
        if self._n_short < _IN_A_ROW or not complementarity < objective < self._to_beat:
            return None
        self._n_short, self._to_beat = 0, objective - complementarity
        return _AMPLE * objective
