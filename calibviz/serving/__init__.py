"""Serving the dashboards with Voilà: `server` runs in the terminal, and `app` in each visitor's kernel."""
