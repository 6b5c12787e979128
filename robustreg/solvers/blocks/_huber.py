"""Huber's loss, whose scale is zero where a fit passes through about half of the weight.

The loss is then ε times the mean absolute residual, and has no curvature for Newton's method. So a
fit goes by whichever method suits its scale, and changes over if the sample was wrong about that.
"""

from robustreg.compiler import Point
from robustreg.solvers.blocks._fit import BlockCritical, BlockFit, bulk_of
from robustreg.solvers.blocks._frame import BlockResult
from robustreg.solvers.blocks._kinked import KinkedFit
from robustreg.solvers.blocks._newton import NewtonFit
from robustreg.solvers.blocks._passes import Asking
from robustreg.solvers.blocks._setting import Setting
from robustreg.solvers.blocks._smooth import best_scale

_SUSPECT = 1e-2
"""If the sample's scale is below this share of its loss, that of all the rows may be zero."""


class HuberFit:
    def __init__(self, setting: Setting, scale: float) -> None:
        self._setting, self._factor = setting, scale
        self._fit: BlockFit = NewtonFit(setting, scale)

    @property
    def result(self) -> BlockResult:
        return self._fit.result

    def run(self, start: Point | None = None) -> Asking[BlockResult]:
        if self._has_no_scale():
            self._fit = KinkedFit(self._setting, self._factor)
        yield from self._fit.run(start)
        while self._fit.handover is not None:
            other = KinkedFit if isinstance(self._fit, NewtonFit) else NewtonFit
            self._fit = other(self._setting, self._factor, after=self._fit)
            yield from self._fit.run()
        return self._fit.best

    def critical(self) -> Asking[BlockCritical | None]:
        return self._fit.critical()

    def _has_no_scale(self) -> bool:
        sample, point = self._setting.sample, self._setting.sample_fit(self._factor).point
        r = sample.residuals(point)
        scale = best_scale(sample.loss, r, self._setting.least_width(point))
        return scale < _SUSPECT * bulk_of(sample, r)
