"""The mathematics of linear off-policy evaluation, on arrays."""

from shiftlab.offline.estimators import Estimator, Problem
from shiftlab.offline.fits import Fit
from shiftlab.offline.linear.accumulate import accumulate, accumulate_folds
from shiftlab.offline.linear.assessment import assess
from shiftlab.offline.linear.diagnostics import diagnose
from shiftlab.offline.linear.moments import Moments
from shiftlab.offline.linear.reweighting import reweighted
from shiftlab.offline.linear.solvers import fqi, lstd, spectral_radius
from shiftlab.offline.policies import Policy
from shiftlab.offline.spaces import BlockFeatures, Box, Discrete
from shiftlab.offline.transitions import Actor, FeatureMap, Transitions

__all__ = [
    "Actor",
    "BlockFeatures",
    "Box",
    "Discrete",
    "Estimator",
    "FeatureMap",
    "Fit",
    "Moments",
    "Policy",
    "Problem",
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
