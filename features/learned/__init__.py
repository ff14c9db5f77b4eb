"""Feature maps learned from the logged rows alone, and then frozen."""

from shiftlab.features.learned.encoder import Learned
from shiftlab.features.learned.objectives import OBJECTIVES
from shiftlab.features.learned.training import learned

__all__ = ["OBJECTIVES", "Learned", "learned"]
