"""A statement as the plain values that a pickled `Counterpart` holds."""

from dataclasses import replace
from typing import Any

from robustreg._data.axis import Axis
from robustreg._data.blocks.data import PartLayout
from robustreg._data.data import Data
from robustreg._data.tables import Table
from robustreg.compiler._statement import Statement

_BESIDE_THE_LOSS = "uncertainty", "penalty", "fit_intercept", "allow_bound"


def state_of(statement: Statement) -> dict[str, Any]:
    state = _declarations(statement, (statement.declared or statement).loss.declared)
    if (data := statement.data) is not None:
        layout = data.layout
        whole = (layout.n_samples, layout.has_whole_weights) if layout.is_summary else None
        state |= _rows(statement, data.given_y) | {"summary_of": whole}
    return state


def statement_from(state: dict[str, Any]) -> Statement:
    if "format" not in state:
        state = _from_objects(state["_statement"])
    declared = Statement.read(state["loss"], *(state[name] for name in _BESIDE_THE_LOSS))
    if (X := state.get("X")) is None:
        return declared
    features = Axis(X.shape[1], state["feature_names"], terms=state["terms"])
    table = Table(X, features, Axis(X.shape[0], state["row_names"], "X", "row"))
    data = Data.read(table, state["y"], state["sample_weight"], margin=declared.loss.margin)
    if (whole := state.get("summary_of")) is not None:
        layout = PartLayout(features, table.rows, X, data.weights, None, data.layout.labels, *whole)
        data = replace(data, layout=layout)
    return declared.bind(data, state["bounds"], state["constraints"])


def _from_objects(statement: Any) -> dict[str, Any]:
    """A state with no format number holds the statement itself.

    In format 1 its loss is the declaration, or a factor and a norm. Since then it is a bound loss.
    """
    loss = (statement.declared or statement).loss
    if "declared" in vars(loss):
        return state_of(statement)
    state = _declarations(statement, loss.factor * loss.norm if "norm" in vars(loss) else loss)
    return state if statement.data is None else state | _rows(statement, statement.data.y)


def _declarations(statement: Statement, loss: Any) -> dict[str, Any]:
    declared = statement.declared or statement
    return {"format": 2, "loss": loss} | {key: getattr(declared, key) for key in _BESIDE_THE_LOSS}


def _rows(statement: Statement, y: Any) -> dict[str, Any]:
    data, region = statement.data, statement.region
    assert data is not None and region is not None
    return {
        "X": data.table.values,
        "y": y,
        "sample_weight": data.weights,
        "feature_names": data.table.columns.names,
        "terms": data.table.columns.terms,
        "row_names": data.table.rows.names,
        "bounds": (region.lower, region.upper),
        "constraints": region.constraints,
    }
