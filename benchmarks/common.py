"""Simulated data, timing and tables for the benchmarks."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit


def simulate(n_rows, prevalence, seed, n_columns=20):
    """Return X, y and the true probabilities of a non-linear model."""

    def signal(X):
        a, b, c, d, e, f = X[:, :6].T.astype(np.float64)
        bends = 1.2 * np.sin(1.5 * b) + 1.5 * np.tanh(c * d) + 0.8 * np.abs(e)
        return 1.2 * a + bends + 1.0 * (f > 1)

    # The intercept comes from fixed rows, so that every seed shares one posterior.
    fixed = signal(np.random.default_rng(0).standard_normal((200_000, 6)))
    intercept = brentq(lambda b: expit(fixed + b).mean() - prevalence, -30, 10)
    rng = np.random.default_rng([1, seed])
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    truth = expit(signal(X) + intercept)
    return X, (rng.random(n_rows) < truth).astype(int), truth


def timed(function, *args, **kwargs):
    """Return the result of one call, and the seconds that it took."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def fastest(*calls, repeats):
    """Take turns, so that a noisy moment hits every call alike."""
    return np.min([[timed(call)[1] for call in calls] for _ in range(repeats)], axis=0)


def in_own_process(script, *arguments, **variables):
    """Run a script three times; return the numbers that it prints."""
    command = [sys.executable, script, *arguments]
    env = os.environ | {"POLARS_MAX_THREADS": "2"} | variables
    runs = [subprocess.check_output(command, env=env).split() for _ in range(3)]
    return np.array(runs, float)


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage would include the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def show(title, table, digits=3):
    """Print a frame as a Markdown table."""
    table = table.reset_index().rename(columns=_heading)
    print(f"\n{title}\n")
    print("| " + " | ".join(map(str, table.columns)) + " |")
    print("|" + "---|" * table.shape[1])
    for row in table.itertuples(index=False):
        cells = [f"{v:.{digits}f}" if isinstance(v, float) else str(v) for v in row]
        print("| " + " | ".join(cells) + " |", flush=True)


def _heading(name):
    return re.sub(r"^(level_\d|index)$", "", str(name))


def verdict(name, value, *, at_most=np.inf, at_least=-np.inf):
    """Print a figure beside its target."""
    target = f"at most {at_most}" if np.isfinite(at_most) else f"at least {at_least}"
    outcome = "met" if at_least <= value <= at_most else "MISSED"
    print(f"{name}: {value:.4g} (target {target}: {outcome})", flush=True)
