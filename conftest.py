"""Settings for the tests and the doctests alike."""

import os
from importlib import import_module

# Set before NumPy loads. The data is small, and threads only contend with each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

_DOCTESTS_NEED = {
    "undercal/_plots/sampling_curve.py": "matplotlib",
    "undercal/_plots/decision_curve.py": "matplotlib",
    "undercal/_plots/reliability.py": "matplotlib",
    "undercal/_tables/undersample.py": "pandas",
    "undercal/export/_onnx.py": "skl2onnx",
    "undercal/export/_converter.py": "skl2onnx",
}


def _works(package):
    # An installed converter can still lag behind a new scikit-learn.
    try:
        import_module(package)
    except ImportError:
        return False
    return True


collect_ignore = [path for path, need in _DOCTESTS_NEED.items() if not _works(need)]
