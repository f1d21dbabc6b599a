"""Export to ONNX, and check the result on the rows given."""

from typing import TYPE_CHECKING

import numpy as np

from .._data.rows import as_indexable, count_rows, library_of, spread, take_rows
from .._data.types import Estimator, Table
from .._warnings import warn
from ._plain import check_exportable

if TYPE_CHECKING:
    from onnx import ModelProto

_ROWS_CHECKED = 500


def to_onnx(model: Estimator, X: Table) -> "ModelProto":
    """Convert a fitted model to ONNX, with its pilots, correction and calibration.

    It works for every setting whose base and pilot skl2onnx can convert, and for
    LightGBM and XGBoost. It needs the ``onnx`` extra.

    Parameters
    ----------
    model : fitted UndersampledCalibratedClassifier or PriorCorrectedClassifier
        Or a Pipeline that ends in one.
    X : ndarray or pandas DataFrame
        Sample input, as in skl2onnx: an array gives one input named ``X``, and a frame
        one input for each column. The result is run on up to 500 of its rows, with a
        :class:`~undercal.CalibrationWarning` if it differs from the model.

    Returns
    -------
    exported : onnx.ModelProto
        Its outputs are ``label``, which follows `threshold`, and ``probabilities``, in
        the order of `classes_`. The base computes in float32.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> from undercal import UndersampledCalibratedClassifier
    >>> from undercal.export import to_onnx
    >>> X, y = make_classification(5000, weights=[0.95], random_state=0)
    >>> model = UndersampledCalibratedClassifier(sampler="guided", random_state=0)
    >>> exported = to_onnx(model.fit(X, y), X.astype(np.float32))
    >>> [output.name for output in exported.graph.output]
    ['label', 'probabilities']
    """
    try:
        import onnxmltools  # noqa: F401
        import onnxruntime  # noqa: F401
        import skl2onnx
    except ImportError as error:
        raise ImportError(
            "to_onnx needs skl2onnx, onnxmltools and onnxruntime. Install undercal's "
            "'onnx' extra: pip install \".[onnx]\" in a clone."
        ) from error
    from ._skl2onnx import OPSETS, convertible

    check_exportable(model, "to_onnx")
    X = as_indexable(X)
    rows = take_rows(X, spread(count_rows(X) or 0, _ROWS_CHECKED))
    if library_of(rows) in ("polars", "pyarrow"):
        sample = rows.to_pandas()
    else:
        sample = rows if library_of(rows) else np.asarray(rows)
    exported = skl2onnx.to_onnx(convertible(model), sample[:1], target_opset=OPSETS)
    _compare(exported, sample, model.predict_proba(rows))
    return exported


def _compare(exported: "ModelProto", X: Table, expected: np.ndarray) -> None:
    from onnxruntime import InferenceSession

    session = InferenceSession(
        exported.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    names = [each.name for each in session.get_inputs()]
    parts = (
        [X.iloc[:, [i]].to_numpy() for i in range(X.shape[1])] if library_of(X) else [X]
    )
    (found,) = session.run(["probabilities"], dict(zip(names, parts, strict=True)))
    # A few can differ: in float32, a value on a tree's threshold may go either way.
    differs = ~np.isclose(found, expected, rtol=0.01, atol=1e-5).all(axis=1)
    if differs.mean() > 0.02:
        warn(
            f"The ONNX model differs from predict_proba on {differs.sum()} of "
            f"{len(differs)} rows, by up to {np.abs(found - expected).max():.2g}. The "
            "base's converter is inexact for these settings or columns. Train on "
            "numeric float32 columns, or use to_plain."
        )
