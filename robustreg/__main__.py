"""A tour on real data: `python -m robustreg`."""

import sys
import textwrap
from collections.abc import Hashable, Iterator

import numpy as np

import robustreg as rr
from robustreg import datasets
from robustreg._render.cards import Card
from robustreg.verification import Report, verify

_TOLERANCES: dict[Hashable, float] = {"air_flow": 0.5, "water_temp": 0.3, "acid": 1.0}
"""Root-mean-square errors of the plant's readings. They are assumed for the tour."""


def main() -> int:
    """Print the tour. The exit status is 1 if any verification fails."""
    reports = [*_four_sets(), _median(), _penalized_quantile()]
    print(f"\n{sum(report.ok for report in reports)} of {len(reports)} problems verified.")
    return 0 if all(reports) else 1


def _four_sets() -> Iterator[Report]:
    data = datasets.stackloss()
    _introduce("Stack loss: four ways for the readings to be wrong", data)
    sets = {
        "Each feature on its own": rr.FeatureWise(_TOLERANCES, per_sample=True),
        "A shared budget": rr.NormCoupled(rr.L2(), 1.0, per_sample=True),
        "Linear limits": rr.Polytope([[1, 1, 0], [0, 1, 1]], [0.6, 1.0], per_sample=True),
        "At most one feature": rr.Cardinality(1, _TOLERANCES, per_sample=True),
    }
    plain = rr.Problem(data.X, data.y)
    least_squares = plain.solve()
    for title, uncertainty in sets.items():
        problem = plain.replace(uncertainty=uncertainty)
        print(f"\n-- {title}: {uncertainty!r}\n\n{problem.compile()}\n")
        fits = {"robust": problem.solve(), "least squares": least_squares}
        rows = [
            (
                name,
                fit.intercept,
                *fit.coef,
                np.linalg.norm(fit.residuals),
                problem.worst_case(fit.coef, fit.intercept).loss,
            )
            for name, fit in fits.items()
        ]
        columns = ("fit", "intercept", *data.feature_names, "loss", "worst-case loss")
        print(Card("", columns=columns, rows=rows).text())
        yield _verified(problem)


def _median() -> Report:
    data = datasets.engel()
    _introduce("Engel: median regression", data)
    problem = rr.Problem(data.X, data.y, loss=rr.Quantile(0.5))
    solution = problem.solve("native")
    print(f"\nmedian = {solution.intercept:.6f} + {solution.coef[0]:.7f}·income")
    return _verified(problem)


def _penalized_quantile() -> Report:
    data = datasets.longley()
    _introduce("Longley: penalized quantile regression on the native solver", data)
    penalty = 0.03 * rr.L1(np.std(data.X, axis=0))
    problem = rr.Problem(data.X, data.y, loss=rr.Quantile(0.75), penalty=penalty)
    print(f"\n{problem.solve('native').summary()}")
    print("\nThe same coefficients solve a robust problem, which is verified against this one.")
    return _verified(problem.as_robust(), claim=problem)


def _introduce(title: str, data: datasets.Dataset) -> None:
    print(f"\n{title}\n{'=' * len(title)}")
    print(textwrap.fill(f"{data.description}. Source: {data.source}", 100))


def _verified(problem: rr.Problem, claim: rr.Problem | None = None) -> Report:
    report = verify(problem, claim=claim)
    print(f"\n{report}")
    return report


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    raise SystemExit(main())
