"""From what is known about the noise to the size of a set, or the strength of a penalty."""

from robustreg.sizing._budget import cardinality_budget
from robustreg.sizing._coverage import Coverage, coverage
from robustreg.sizing._feature_wise import feature_wise
from robustreg.sizing._observed import from_pairs, from_replicates
from robustreg.sizing._pivotal import pivotal_strength
from robustreg.sizing._sampled import sampled_radius
from robustreg.sizing._tail import moment_radius, moment_sdp, tail_bound
from robustreg.sizing._width import Width, gaussian_width
from robustreg.sizing._width import proper_norm as proper_norm
from robustreg.sizing._width import width_of as width_of

__all__ = [
    "Coverage",
    "Width",
    "cardinality_budget",
    "coverage",
    "feature_wise",
    "from_pairs",
    "from_replicates",
    "gaussian_width",
    "moment_radius",
    "moment_sdp",
    "pivotal_strength",
    "sampled_radius",
    "tail_bound",
]
