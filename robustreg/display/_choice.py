"""A setting of the explorer's controls, as Python source and as the problem that it makes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

import robustreg
from robustreg.problem import Problem

GIVEN, NONE = "as given", "none"

_WIDEST_DIAGONAL = 2000
"""With more features, a dense diagonal matrix is too slow to make at each move of a slider."""

# A slot in a template switches on the control of that name.
SETS = {
    GIVEN: "{scale} * {problem}.uncertainty",
    NONE: "None",
    "FeatureWise": "rr.FeatureWise({scale} * {spread}, norm={norm}, per_sample=True)",
    "Cardinality": "rr.Cardinality({k}, {scale} * {spread}, norm={norm}, per_sample=True)",
    "NormCoupled": "rr.NormCoupled(rr.L2(), {scale}, norm={norm}, per_sample=True)",
    "RowWise": "rr.RowWise({scale}, norm={norm})",
    "EntryWise": "rr.EntryWise(absolute={scale} * {spread})",
    "Covariance": "rr.Covariance(factor=np.diag({scale} * {spread}))",
    "Offset": "rr.Offset(rr.FeatureWise({scale} * {spread}, per_sample=True))",
    "Offset of the given": "rr.Offset({scale} * {problem}.uncertainty)",
    "Wasserstein": "rr.Wasserstein({scale}, norm={norm})",
    "Wasserstein, order 2": "rr.Wasserstein({scale}, norm={norm}, order=2)",
}
NORMS = {"L2": "rr.L2()", "L1": "rr.L1()", "Linf": "rr.Linf()"}
REGRESSION = {
    **NORMS,
    "Quantile": "rr.Quantile({tau})",
    "SquaredError": "rr.SquaredError()",
    "Huber": "rr.Huber()",
    "Expectile": "rr.Expectile({tau})",
    "EpsilonInsensitive": "rr.EpsilonInsensitive({epsilon})",
}
CLASSIFICATION = {"Hinge": "rr.Hinge()", "Logistic": "rr.Logistic()"}
LOSSES = {GIVEN: "{problem}.loss", **REGRESSION, **CLASSIFICATION}
PENALTIES = {
    GIVEN: "{scale} * {problem}.penalty",
    NONE: "None",
    **{name: "{scale} * " + source for name, source in NORMS.items()},
    "KSupport": "{scale} * rr.KSupport({k})",
    "TopK": "{scale} * rr.TopK({k})",
    "OWL": "{scale} * rr.OWL.slope({problem}.X.shape[1], 0.1)",
}


@dataclass(frozen=True)
class ControlValues:
    """The value of each control. The first four are keys of the tables above."""

    set: str
    norm: str
    loss: str
    penalty: str
    scale: float
    k: int
    tau: float
    epsilon: float
    allow_bound: bool

    def uses(self, control: str) -> bool:
        """Whether `control` has any effect on this choice."""
        return any(f"{{{control}}}" in template for template in self._templates.values())

    def code(self, problem: Problem, name: str) -> str:
        """Python that makes the chosen problem from `problem`, which it calls `name`."""
        slots = {
            "problem": name,
            "spread": variable("spread", name),
            "scale": f"{self.scale:.10g}",
            "k": self.k,
            "tau": f"{self.tau:.10g}",
            "epsilon": f"{self.epsilon:.10g}",
            "norm": NORMS[self.norm],
        }
        arguments = {key: template.format(**slots) for key, template in self._templates.items()}
        if self.allow_bound != problem.allow_bound:
            arguments["allow_bound"] = str(self.allow_bound)
        spread = [_spread(problem).format(w=variable("w", name), **slots)] * self.uses("spread")
        imports = ["import numpy as np"] * ("np." in SETS[self.set])
        call = f"{variable('chosen', name)} = {name}.replace("
        listed = [f"    {key}={value}," for key, value in arguments.items()]
        return "\n".join([*imports, *spread, call, *listed, ")"])

    def apply(self, problem: Problem) -> Problem:
        """Run `code`, so that what is shown is what is solved. It holds no text of the user's."""
        namespace: dict[str, Any] = {"rr": robustreg, "problem": problem}
        exec(self.code(problem, "problem"), namespace)
        return namespace["chosen"]

    @property
    def _templates(self) -> dict[str, str]:
        return {
            "loss": LOSSES[self.loss],
            "uncertainty": SETS[self.set],
            "penalty": PENALTIES[self.penalty],
        }


def offered(problem: Problem) -> dict[str, list[str]]:
    """The entries of each menu that make sense for `problem`."""
    unfit = set(REGRESSION) if problem.classes is not None else set()
    if len(np.unique(problem.y)) != 2:
        unfit.update(CLASSIFICATION)
    sets = [
        name
        for name, template in SETS.items()
        if ("{problem}" not in template or problem.uncertainty is not None)
        and ("np.diag" not in template or problem.X.shape[1] <= _WIDEST_DIAGONAL)
    ]
    return {
        "set": sets,
        "norm": list(NORMS),
        "loss": [name for name in LOSSES if name not in unfit],
        "penalty": [name for name in PENALTIES if name != GIVEN or problem.penalty is not None],
    }


def variable(wanted: str, name: str) -> str:
    """A name to assign to, which leaves the problem called `name` in place for a second run."""
    return f"{wanted}_2" if wanted == name else wanted


def _spread(problem: Problem) -> str:
    """A template for each column's standard deviation, in which a row counts as its weight says."""
    is_sparse, is_weighted = sp.issparse(problem.X), problem.sample_weight is not None
    if is_weighted:
        shares = "{w} = {problem}.sample_weight / {problem}.sample_weight.sum()\n"
        squares = "abs({w} @ X**2 - ({w} @ X) ** 2)" if is_sparse else "({w} @ (X - {w} @ X) ** 2)"
        source = shares + "{spread} = " + squares + " ** 0.5"
    elif is_sparse:
        source = "{spread} = abs((X**2).mean(axis=0) - X.mean(axis=0) ** 2) ** 0.5"
    else:
        source = "{spread} = X.std(axis=0)"
    return source.replace("X", "{problem}.X")
