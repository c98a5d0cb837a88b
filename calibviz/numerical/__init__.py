"""Step 4: which run (x, θ) to make next."""

from calibviz.numerical.lookahead import Situation
from calibviz.numerical.strategies import STRATEGIES, Strategy

__all__ = ["STRATEGIES", "Situation", "Strategy"]
