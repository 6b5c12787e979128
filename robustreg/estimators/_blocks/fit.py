"""Fitting an estimator to data in blocks: what is refused, and the order of the passes."""

import warnings
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from tqdm import tqdm

from robustreg._blocked import WHAT_RUNS, obstacle_to, refuse_unless_copied, tied_to_rows
from robustreg._data.axis import Axis
from robustreg._data.blocks import BlockData, Folds, is_blocked
from robustreg._data.fill_values import warn_of_fill_values
from robustreg._data.predictions import by_block
from robustreg._support.arguments import whole_number
from robustreg._support.text import brief
from robustreg._support.types import Array
from robustreg.compiler import Statement
from robustreg.errors import SpecificationError
from robustreg.estimators._blocks.fitter import BlockFitter
from robustreg.estimators._blocks.sample import BlockSample
from robustreg.estimators._blocks.search import BlockSearch
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.plan import Plan
from robustreg.estimators._input.folds import FOLDS
from robustreg.estimators._input.sample import Sample
from robustreg.estimators._report import report
from robustreg.estimators._selection.search import Choice, Search
from robustreg.losses import loss_ops
from robustreg.norms import L2
from robustreg.problem import statement_of
from robustreg.solvers.blocks import share_passes

Obstacle = tuple[str, str]
"""What cannot run in blocks, and what to do instead."""

_ON_A_SAMPLE = "Choose the strengths on a sample of the rows, and give them as numbers."


def plan_for_blocks(estimator: Any, X: Any, **needing_rows: Any) -> Plan | None:
    """The plan for a few made-up rows, if X is to be read in blocks. No row of X is read.

    What cannot run in blocks is refused for a Dask collection. For a memory map the result is then
    None, so that it is copied. `needing_rows` are arguments that cannot, unless they are None.
    """
    if not is_blocked(X):
        return None
    vars(estimator).pop("coef_", None)  # A failed fit must not leave the one before in place.
    obstacle = _in_arguments(estimator, needing_rows)
    if obstacle is None:
        sample = _made_up(BlockData(X, (), None, False).features)
        trial = copy(estimator)
        trial.classes_, trial._encoded_by = np.arange(2), None
        with warnings.catch_warnings(action="ignore"):  # The real plan gives them.
            plan = trial._plan(sample)
        if (obstacle := _in_plan(plan, sample)) is None:
            return plan
    refuse_unless_copied(X, *obstacle)
    return None


def refuse_blocks(X: Any, name: str, remedy: str) -> None:
    """For a function that needs all the rows at once."""
    if is_blocked(X):
        refuse_unless_copied(X, f"{name} is not available", remedy)


def read_blocks(
    estimator: Any, trial: Plan, X: Any, y: Any, weights: Any, seed: int
) -> BlockSample:
    """The first pass. The estimator forgets the data of any earlier fit, and learns X's columns."""
    for name in ("feature_names_in_", "_encoded_by", "_held_out", "_y_checksum"):
        vars(estimator).pop(name, None)
    estimator._fit_formula(X, y)
    n_folds = FOLDS if estimator.cv is None else estimator.cv
    n_folds = whole_number(n_folds, "cv", at_least=2) if "cv" in trial.strengths else 1
    if isinstance(weights, Real):
        weights = by_block(partial(_filled, float(weights)), X)
    blocks = BlockData(X, y, weights, is_classifier(estimator), Folds(n_folds, seed))
    warn_of_fill_values(blocks.survey.sample.X, blocks.features)
    names = estimator._feature_names = blocks.features.names
    estimator.n_features_in_ = blocks.features.size
    if names is not None and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, object)
    if loss_ops.bind(trial.recipes[0].loss).exponent == 2:
        return BlockSample.summarized(blocks)
    return BlockSample.drawn(blocks, estimator)


def fitted_in_blocks(estimator: Any, X: Any, y: Any, weights: Any, **needing_rows: Any) -> bool:
    """Fit the estimator, if X is to be read in blocks, and say whether it was."""
    if (trial := plan_for_blocks(estimator, X, **needing_rows)) is None:
        return False
    seed = estimator._seed()
    settings = estimator._search_settings(trial, None, None)
    sample = read_blocks(estimator, trial, X, y, weights, seed)
    plan, choices = estimator._plan(sample), []
    for recipe, strength in zip(plan.recipes, plan.strengths, strict=True):
        if strength == "cv":
            search = _search(sample, settings)
            choices.append(estimator._choose(Fitter(recipe, sample), search))
            search.report(choices[-1])
        else:
            choices.append(Choice(recipe, strength))
    recipes, strengths = [one.recipe for one in choices], [one.strength for one in choices]
    # At strength 0 the set is left out, so it need not be one that runs in blocks.
    fitters = [BlockFitter(c.recipe if c.strength else c.recipe.at(0.0), sample) for c in choices]
    with tqdm(desc="fit", unit=" passes", disable=not settings["progress"]) as bar:
        askings = list(map(BlockFitter.fitted, fitters, strengths))
        fits = share_passes(sample.blocks, askings, on_pass=bar.update)
    estimator.notes_ = report([*fitters], choices, fits, estimator._strength_name)
    plan = replace(plan, recipes=recipes, strengths=strengths)
    estimator._store(plan, fits, [one.curve for one in choices])
    return True


def _search(sample: BlockSample, settings: dict[str, Any]) -> Search:
    if sample.folds is None:
        return BlockSearch(sample=sample, splits=[], **settings)
    if len(sample.splits) < 2:
        raise SpecificationError("X has too few rows with a weight to cross-validate. Give more.")
    return Search(sample=sample.stand_in, splits=sample.splits, **settings)


def _filled(weight: float, X: Any) -> Array:
    return np.full(X.shape[0], weight)


def _made_up(features: Axis) -> Sample:
    X = np.resize([0.0, 1.0, 3.0, 7.0], (features.size, 4)).T
    return Sample(X, np.array([0.0, 1.0, 1.0, 0.0]), None, features, Axis(4, None, "X", "row"))


def _in_arguments(estimator: Any, needing_rows: dict[str, Any]) -> Obstacle | None:
    for name, value in needing_rows.items():
        if value is not None:
            return f"{name} cannot be used", "Leave it out, or use a sample of the rows."
    if estimator.formula is not None:
        return "a formula cannot be fitted", "Make its columns with Dask, as X.assign does."
    if not isinstance(estimator.cv, Integral | None):
        return f"cv={brief(estimator.cv)} cannot be used", f"Give a number of folds. {_ON_A_SAMPLE}"
    loss, uncertainty = getattr(estimator, "loss", None), getattr(estimator, "uncertainty", None)
    tied = tied_to_rows(
        Statement.read(L2() if loss is None else loss, uncertainty, None, True, True)
    )
    return None if tied is None else (f"{tied} cannot be fitted", WHAT_RUNS)


def _in_plan(plan: Plan, sample: Sample) -> Obstacle | None:
    if plan.noncrossing:
        return "noncrossing=True cannot be fitted", "Use noncrossing='sort'."
    if "pivotal" in plan.strengths:
        return "a 'pivotal' strength cannot be simulated", "Use 'cv', or give a number."
    for recipe, strength in zip(plan.recipes, plan.strengths, strict=True):
        loss = loss_ops.bind(recipe.loss)
        if recipe.noise is not None and loss.exponent != 2 and not loss.margin:
            remedy = "Use the default loss, or goal='worst'."
            return f"goal='average' under {recipe.loss!r} cannot be fitted", remedy
        if strength == "cv":
            recipe.refuse_if_tied_to_rows("cross-validation")
        stated = BlockFitter(recipe, sample).stated(1.0 if strength == "cv" else strength)  # type: ignore[arg-type]
        declared = statement_of(stated).declared
        assert declared is not None
        if (obstacle := obstacle_to(declared, sample.features, None, None)) is not None:
            return f"{obstacle} cannot be fitted", f"{WHAT_RUNS} With scale=0 there is no set."
    return None
