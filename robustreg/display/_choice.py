"""A setting of the explorer's controls, as Python source and as the problem that it makes."""

from dataclasses import dataclass
from typing import Any

import scipy.sparse as sp

import robustreg
from robustreg.problem import Problem

GIVEN, NONE = "as given", "none"

# A slot in a template switches on the control of that name.
SETS = {
    GIVEN: "{scale} * problem.uncertainty",
    NONE: "None",
    "FeatureWise": "rr.FeatureWise({scale} * spread, norm={norm}, per_sample=True)",
    "Cardinality": "rr.Cardinality({k}, {scale} * spread, norm={norm}, per_sample=True)",
    "NormCoupled": "rr.NormCoupled(rr.L2(), {scale}, norm={norm}, per_sample=True)",
    "RowWise": "rr.RowWise({scale}, norm={norm})",
    "EntryWise": "rr.EntryWise(absolute={scale} * spread)",
}
NORMS = {"L2": "rr.L2()", "L1": "rr.L1()", "Linf": "rr.Linf()"}
LOSSES = {
    GIVEN: "problem.loss",
    **NORMS,
    "Quantile": "rr.Quantile({tau})",
    "SquaredError": "rr.SquaredError()",
}
PENALTIES = {
    GIVEN: "{scale} * problem.penalty",
    NONE: "None",
    **{name: "{scale} * " + source for name, source in NORMS.items()},
    "KSupport": "{scale} * rr.KSupport({k})",
    "TopK": "{scale} * rr.TopK({k})",
    "OWL": "{scale} * rr.OWL.slope(problem.X.shape[1], 0.1)",
}


@dataclass(frozen=True)
class Choice:
    """The value of each control. The first four are keys of the tables above."""

    set: str
    norm: str
    loss: str
    penalty: str
    scale: float
    k: int
    tau: float
    allow_bound: bool

    def uses(self, control: str) -> bool:
        """Whether `control` has any effect on this choice."""
        return any(f"{{{control}}}" in template for template in self._templates.values())

    def code(self, problem: Problem) -> str:
        """Python that makes `chosen` from `problem`."""
        slots = {
            "scale": f"{self.scale:.3g}",
            "k": self.k,
            "tau": f"{self.tau:.10g}",
            "norm": NORMS[self.norm],
        }
        arguments = {name: template.format(**slots) for name, template in self._templates.items()}
        if self.allow_bound != problem.allow_bound:
            arguments["allow_bound"] = str(self.allow_bound)
        lines = ["chosen = problem.replace(", *(f"    {k}={v}," for k, v in arguments.items()), ")"]
        if "spread" in SETS[self.set]:
            lines.insert(0, _spread(problem))
        return "\n".join(lines)

    def apply(self, problem: Problem) -> Problem:
        """Run `code`, so that what is shown is what is solved. It holds no text of the user's."""
        namespace: dict[str, Any] = {"rr": robustreg, "problem": problem}
        exec(self.code(problem), namespace)
        return namespace["chosen"]

    @property
    def _templates(self) -> dict[str, str]:
        return {
            "loss": LOSSES[self.loss],
            "uncertainty": SETS[self.set],
            "penalty": PENALTIES[self.penalty],
        }


def _spread(problem: Problem) -> str:
    """Python for each column's standard deviation, in which a row counts as its weight says."""
    is_sparse, is_weighted = sp.issparse(problem.X), problem.sample_weight is not None
    if not is_weighted and not is_sparse:
        return "spread = problem.X.std(axis=0)"
    if not is_weighted:
        return "spread = abs((problem.X**2).mean(axis=0) - problem.X.mean(axis=0) ** 2) ** 0.5"
    squares = "abs(w @ X**2 - (w @ X) ** 2)" if is_sparse else "(w @ (X - w @ X) ** 2)"
    shares = "w = problem.sample_weight / problem.sample_weight.sum()"
    return f"{shares}\nspread = {squares.replace('X', 'problem.X')} ** 0.5"
