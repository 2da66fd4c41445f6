"""How honest auto is about itself:  python tests/auto_trials.py [RUNS]"""

import sys

import numpy as np
from helpers import gaussian

import linmod


def on_noise(runs):
    """The mean validated MSE and that on fresh rows; the shares that pass, and choose the mean."""
    found = []
    for seed in range(runs):
        train, new = (gaussian(n, 30, 2 * seed + (n > 100), np.zeros(30)) for n in (100, 2000))
        result = linmod.auto("y", train)
        passes = result.validation.against_mean.answer == "better"
        fresh = np.mean(result.residuals(new) ** 2)
        found.append((result.validation.mse, fresh, passes, not result.chosen_terms))
    return np.mean(found, axis=0)


if __name__ == "__main__":
    validated, fresh, passes, means = on_noise(int(sys.argv[1]) if sys.argv[1:] else 100)
    print(f"Validated MSE {validated:.3f}, on fresh rows {fresh:.3f}; passed in {passes:.0%}")
    print(f"Chose the mean in {means:.0%}")
