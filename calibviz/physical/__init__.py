"""Step 2: where to measure."""

from calibviz.physical.criteria import CRITERIA, Criterion, as_criterion
from calibviz.physical.experiments import Experiments
from calibviz.physical.optimizers import OPTIMIZERS, Design, optimize
from calibviz.physical.scorer import Scorer
from calibviz.physical.simulator import Simulator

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
