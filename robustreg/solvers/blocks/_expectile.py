"""An expectile, whose curvature jumps at a residual of zero.

Near 0 or 1, the few rows on the steep side hold the fit. Newton's model lacks those that a step
takes there, so drawn rows lead a slow fit.
"""

import numpy as np

from robustreg.solvers.blocks._band import band_size
from robustreg.solvers.blocks._frame import Rows, State
from robustreg.solvers.blocks._resampled import ResampledFit


class ExpectileFit(ResampledFit):
    def _drawn_around(self, rows: Rows, state: State) -> State:
        """The scale is the distance from zero within which a band's worth of the rows lie."""
        setting, point = self._setting, state[0]
        share = min(band_size(len(point.coef)) / setting.data.survey.n_rows, 0.5)
        sizes, weights = np.abs(rows.residuals(point)), rows.loss.layout.shares
        near = np.quantile(sizes, share, weights=weights, method="inverted_cdf")
        return point, max(float(near), setting.least_width(point))
