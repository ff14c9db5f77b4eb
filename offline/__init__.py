"""The mathematics of linear off-policy evaluation, on arrays."""

from shiftlab.offline.accumulate import BlockFeatures, accumulate, accumulate_folds
from shiftlab.offline.assessment import assess
from shiftlab.offline.diagnostics import diagnose
from shiftlab.offline.estimators import fqi, lstd, spectral_radius
from shiftlab.offline.fits import Fit
from shiftlab.offline.moments import Moments
from shiftlab.offline.reweighting import reweighted
from shiftlab.offline.spaces import Box, Discrete
from shiftlab.offline.transitions import FeatureMap, Policy, Transitions

__all__ = [
    "BlockFeatures",
    "Box",
    "Discrete",
    "FeatureMap",
    "Fit",
    "Moments",
    "Policy",
    "Transitions",
    "accumulate",
    "accumulate_folds",
    "assess",
    "diagnose",
    "fqi",
    "lstd",
    "reweighted",
    "spectral_radius",
]
