"""Coverage when step 4 is stopped after a third of the standard budget."""

from functools import partial

import common
import numpy as np
from calibration import CASES, judge, observed


def trial(name: str, seed: int) -> list[float]:
    study, truth = observed(name, seed)
    study.refine(CASES[name].acquired // 3)
    return judge(study.posterior(mcmc=False), truth)


if __name__ == "__main__":
    given = common.options(__doc__, 200, ["sine", "kink", "steep"])
    common.header("Code", "A third of the budget")
    for name in given.only:
        common.row([name, "{:.1f} ({:.1f})".format(*100 * np.mean(common.over_seeds(partial(trial, name), given), 0))])
