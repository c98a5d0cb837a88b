"""The comparative study of all strategies: median distances, and the figure docs/images/strategies.png."""

from concurrent.futures import ProcessPoolExecutor

import common
import pandas as pd

import calibviz as cv

CHECKPOINTS = {"sine": [0, 5, 10, 20], "oscillator": [0, 10, 20, 30]}


def main() -> None:
    given, tables = common.options(__doc__, 10, CHECKPOINTS), {}
    with ProcessPoolExecutor(given.jobs) as pool:
        for name in given.only:
            options = {"seeds": given.seeds, "checkpoints": CHECKPOINTS[name], "executor": pool}
            tables[name] = cv.compare(cv.examples.get(name), list(cv.STRATEGIES), progress=False, **options)
    medians = {
        f"`{name}`, {runs}": table[table["acquired"] == runs].groupby("strategy")["distance"].median()
        for name, table in tables.items()
        for runs in CHECKPOINTS[name][-2:]
    }
    common.header("Strategy", *medians)
    for strategy in cv.STRATEGIES:
        common.row([f"`{strategy}`", *(f"{column[strategy]:.3f}" for column in medians.values())])
    # The figure draws a panel for each value of `design`.
    figure = cv.figures.comparison(pd.concat(table.assign(design=name) for name, table in tables.items()))
    figure.for_each_annotation(lambda title: title.update(text=title.text.removesuffix(" design")))
    common.photograph(figure, common.ROOT / "docs" / "images" / "strategies.png")


if __name__ == "__main__":
    main()
