"""Measure every figure in the manual, and redraw its pictures.

    python benchmarks/run.py FOLDER [--parts race search] [--seeds 3]

FOLDER holds the tables that docs/benchmarks.md lists. Fits that undercal has no part
in are made once, and kept in ~/.cache/undercal, or wherever UNDERCAL_CACHE says.
"""

import argparse
import importlib.util
import sys
import time
import warnings
from importlib import import_module

import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import undercal

# The first parts measure table by table, on any number of cores. The others run alone.
BY_TABLE = [
    *("untuned", "defaults", "race", "slow_fit", "search", "recipes"),
    *("sound", "intervals", "prevalence"),
]
ALONE = ["large_data", "speed", "pages"]


def earlier_version(folder):
    """Import another version of the package, so that both are timed in one run."""
    if "earlier" not in sys.modules:
        spec = importlib.util.spec_from_file_location(
            "earlier", f"{folder}/__init__.py"
        )
        sys.modules["earlier"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["earlier"])
    return sys.modules["earlier"]


def measure(part, table, args):
    packages = {"": undercal}
    if args.earlier:
        packages[", earlier"] = earlier_version(args.earlier)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        found = import_module(part).measure(args.folder, table, packages, args.seeds)
        return part, list(found)


def main(args):
    start, left, rows = time.monotonic(), {}, {}
    for part in args.parts:
        if part in BY_TABLE:
            left[part], rows[part] = list(import_module(part).TABLES), []
    jobs = [delayed(measure)(part, k, args) for part in left for k in left[part]]
    for part, found in Parallel(args.jobs, return_as="generator")(jobs):
        rows[part] += found
        left[part].pop()
        if not left[part]:
            print(f"\n# {part}")
            import_module(part).report(pd.DataFrame(rows[part]))
    for part in args.parts:
        if part in ALONE:
            print(f"\n# {part}", flush=True)
            import_module(part).main()
    print(f"\nThat took {(time.monotonic() - start) / 60:.0f} minutes.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="it holds the tables, at any depth")
    parts = BY_TABLE + ALONE
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2, help="tables at once")
    parser.add_argument("--earlier", help="another version's package, to race against")
    main(parser.parse_args())
