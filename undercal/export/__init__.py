"""Turn a fitted model into one that runs without undercal."""

from ._onnx import to_onnx
from ._plain import to_plain

__all__ = ["to_onnx", "to_plain"]
