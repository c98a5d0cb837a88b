"""Pure functions from results to plotly figures. They need no widgets and no running server."""
