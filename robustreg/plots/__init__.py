"""Plots of sets, fits and guarantees. Each draws on `ax`, or on a new figure, and returns it.

They need the "notebook" extra, and take their colours from the current matplotlib style.
"""

from robustreg._support.extras import needs as _needs

with _needs("notebook", "robustreg.plots"):
    from robustreg.plots._accuracy import accuracy
    from robustreg.plots._coefficients import coefficients, cross_validation, path
    from robustreg.plots._geometry import column_sizes, set_and_ball, unit_ball
    from robustreg.plots._learned import learned_set
    from robustreg.plots._processes import quantile_process
    from robustreg.plots._quantiles import quantile_fan
    from robustreg.plots._robustness import attack, disturbance, price_of_robustness
    from robustreg.plots._tail import tail_bound

__all__ = [
    "accuracy",
    "attack",
    "coefficients",
    "column_sizes",
    "cross_validation",
    "disturbance",
    "learned_set",
    "path",
    "price_of_robustness",
    "quantile_fan",
    "quantile_process",
    "set_and_ball",
    "tail_bound",
    "unit_ball",
]
