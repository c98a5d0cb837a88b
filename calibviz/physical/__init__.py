"""Step 2: where to measure."""

from calibviz.physical.criteria import CRITERIA, Criterion, as_criterion
from calibviz.physical.experiments import Experiments, Simulator
from calibviz.physical.optimizers import OPTIMIZERS, Design, optimize
from calibviz.physical.scorer import Scorer

__all__ = [
    "CRITERIA",
    "OPTIMIZERS",
    "Criterion",
    "Design",
    "Experiments",
    "Scorer",
    "Simulator",
    "as_criterion",
    "optimize",
]
