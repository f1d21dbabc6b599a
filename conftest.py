"""Settings for the tests and the doctests alike."""

import os
from importlib.util import find_spec

# Set before NumPy loads. The data is small, and threads only contend with each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

_DOCTESTS_NEED = {
    "undercal/_curve_display.py": "matplotlib",
    "undercal/_decision_curve.py": "matplotlib",
    "undercal/_display.py": "matplotlib",
    "undercal/_frames.py": "pandas",
    "undercal/export/_graph.py": "onnx",
    "undercal/export/_onnx.py": "onnxmltools",
    "undercal/export/_skl2onnx.py": "skl2onnx",
}
collect_ignore = [path for path, need in _DOCTESTS_NEED.items() if not find_spec(need)]
