"""From measurements and a model of the code to the posterior."""
