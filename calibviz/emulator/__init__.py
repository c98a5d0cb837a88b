"""A Gaussian process that stands in for the code."""

from calibviz.emulator.estimator import Emulator
from calibviz.emulator.kernels import KERNELS, Kernel
from calibviz.emulator.process import TRENDS, Process

__all__ = ["KERNELS", "TRENDS", "Emulator", "Kernel", "Process"]
