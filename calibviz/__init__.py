"""Bayesian calibration of expensive computer codes."""
