"""The five steps as one object, with its history, its storage, and comparisons between methods."""

from calibviz.study.study import Study

__all__ = ["Study"]
