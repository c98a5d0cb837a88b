"""What is to be calibrated: the code, its inputs, their priors, and the noise."""

from calibviz.problem.problem import Discrepancy, Model, Problem
from calibviz.problem.space import Array, Space

__all__ = ["Array", "Discrepancy", "Model", "Problem", "Space"]
