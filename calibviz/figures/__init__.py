"""Pure functions from results to plotly figures. They need no widgets and no running server."""

from calibviz.figures.checks import chains, leave_one_out
from calibviz.figures.densities import corner, prior_posterior
from calibviz.figures.fits import fit

__all__ = ["chains", "corner", "fit", "leave_one_out", "prior_posterior"]
