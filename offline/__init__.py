"""The mathematics of linear off-policy evaluation, on arrays."""

from shiftlab.offline.accumulate import BlockFeatures, accumulate
from shiftlab.offline.estimators import fqi, lstd, spectral_radius
from shiftlab.offline.fits import Fit
from shiftlab.offline.moments import Moments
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
    "fqi",
    "lstd",
    "spectral_radius",
]
