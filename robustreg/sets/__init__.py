"""Uncertainty sets: the ways in which the data may be wrong."""

from robustreg.sets._cardinality import Cardinality
from robustreg.sets._convex import ConvexCoupled
from robustreg.sets._covariance import Covariance
from robustreg.sets._entry_wise import EntryWise
from robustreg.sets._feature_wise import FeatureWise
from robustreg.sets._norm_coupled import NormCoupled
from robustreg.sets._offset import Offset
from robustreg.sets._polytope import Polytope
from robustreg.sets._response import ResponseNoise
from robustreg.sets._row_wise import RowWise
from robustreg.sets._set import Ball, UncertaintySet
from robustreg.sets._wasserstein import Wasserstein

__all__ = [
    "Ball",
    "Cardinality",
    "ConvexCoupled",
    "Covariance",
    "EntryWise",
    "FeatureWise",
    "NormCoupled",
    "Offset",
    "Polytope",
    "ResponseNoise",
    "RowWise",
    "UncertaintySet",
    "Wasserstein",
]
