"""Time fits in a unit that outlasts a run, and keep the results that never change.

A cost is the processor time of a fit over that of one fixed fit, which is repeated as
the run goes on. So a reference from last month can be compared with today's fits.
"""

import json
import os
import time
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import joblib
from common import simulate
from lightgbm import LGBMClassifier

CACHE = Path(os.environ.get("UNDERCAL_CACHE", Path.home() / ".cache" / "undercal"))
LIBRARIES = "sklearn", "imblearn", "lightgbm", "xgboost", "catboost"


def cached(name, key, function, *args, **kwargs):
    """Return the result of a call, as it was for this key and these libraries."""
    digest = joblib.hash([key, [import_module(k).__version__ for k in LIBRARIES]])
    path = CACHE / f"{name} {digest[:12]}.json"
    if not path.exists():
        result = function(*args, **kwargs)
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def cost_of(function, *args, **kwargs):
    """Make a call; return its time in fixed fits, and in seconds."""
    before, start = _unit(time.monotonic() // 15), time.process_time()
    function(*args, **kwargs)
    seconds = time.process_time() - start
    return 2 * seconds / (before + _unit(time.monotonic() // 15)), seconds


@lru_cache(maxsize=1)
def _unit(period):
    """Return the seconds of the fixed fit. It is timed once in each period."""
    X, y, _ = _fixed_table()
    start = time.process_time()
    LGBMClassifier(n_estimators=40, n_jobs=1, verbose=-1).fit(X, y)
    return time.process_time() - start


@lru_cache
def _fixed_table():
    return simulate(40_000, 0.05, seed=0)
