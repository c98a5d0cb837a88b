"""The plotly.js that comes with plotly, without the maps and 3-D scenes that we never draw.

They are three quarters of its size, and of the time that a browser needs to start it.
"""

import re
from functools import cache

from plotly.offline import get_plotlyjs

TRACES = ("scatter", "bar", "heatmap", "contour")


@cache
def plotly_js() -> str:
    return trimmed(get_plotlyjs())


def trimmed(bundle: str) -> str:
    """Cut out the modules that follow the last of `TRACES`. A bundle that is laid out otherwise stays whole.

    Each module is written after all that it needs, so those that come before the cut need nothing after it.
    The last module lists the others that are to be registered, in the same order.
    """
    needed = [bundle.find(f'moduleType:"trace",name:"{trace}"') for trace in TRACES]
    opening, _, rest = bundle.rpartition(".register([")
    entries, _, closing = rest.partition("])")
    if min(needed) < 0 or not re.fullmatch(r"([\w$]+\(\),)+[\w$]+\(\)", entries):
        return bundle
    kept = []
    for entry in entries.split(","):
        kept.append(entry)
        start = opening.rfind(f"}});var {entry.removesuffix('()')}=")
        if start > max(needed):
            cut, last_module = opening.index("});var ", start + 1), opening.rindex("});var ")
            return f"{opening[:cut]}{opening[last_module:]}.register([{','.join(kept)}]){closing}"
    return bundle
