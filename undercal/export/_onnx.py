"""Export to ONNX, and check the result on the rows given."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import sklearn

from .._data import Estimator, Floats, Table
from .._data.containers import as_indexable, library_of, some_rows, spread, take_rows
from .._numerics.scores import MANY_ROWS, SOME_ROWS
from .._wrapped.calls import Attempt, blamed, call
from .._wrapped.wrappers import output_link, sets_threshold
from ._plain import check_exportable

if TYPE_CHECKING:
    from onnx import ModelProto

# A probability differs if it is off by this share of itself. A few rows may: in
# float32, a value on a tree's threshold can go either way.
_RELATIVE_ERROR, _ROWS_ALLOWED = 0.01, 0.02


def to_onnx(model: Estimator, X: Table) -> "ModelProto":
    """Convert a fitted model to ONNX, with its pilots, correction and calibration.

    The base and any pilot must be LightGBM, XGBoost or a model that skl2onnx converts.
    The manual's page on deployment lists the exceptions. It needs the ``onnx`` extra.

    Parameters
    ----------
    model : fitted UndersampledCalibratedClassifier or PriorCorrectedClassifier
        Or a Pipeline that ends in one.
    X : ndarray or pandas DataFrame
        Sample input, as in skl2onnx: an array gives one input named ``X``, and a frame
        one input for each column. Numeric columns are taken as float32 if a converter
        needs that. The result is compared with the model on the riskiest of these rows
        and on typical ones, so pass many rows, not one.

    Returns
    -------
    exported : onnx.ModelProto
        Its outputs are ``label``, which follows `threshold`, and ``probabilities``, in
        the order of `classes_`. The base computes in float32.

    Raises
    ------
    ValueError
        If a setting or a column cannot be converted, or if the result differs from the
        model. The message names the cause.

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
        import skl2onnx  # noqa: F401
    except ModuleNotFoundError as error:
        raise ImportError(
            "to_onnx needs skl2onnx, onnxmltools and onnxruntime. Install undercal's "
            "'onnx' extra: pip install \".[onnx]\" in a clone."
        ) from error
    except ImportError as error:
        raise ImportError(
            f"The ONNX converters are installed, but cannot be imported: {error}\nThey "
            f"may not support scikit-learn {sklearn.__version__} yet. Upgrade "
            "skl2onnx, train with an earlier scikit-learn, or use to_plain."
        ) from error

    check_exportable(model, "to_onnx")
    _refuse_threshold_wrappers(model)
    X = as_indexable(X)
    scanned = some_rows(X, 5 * MANY_ROWS)
    expected = model.predict_proba(scanned)
    rare = int(expected.mean(axis=0).argmin())
    typical = spread(len(expected), SOME_ROWS)
    riskiest = np.argsort(-expected[:, rare])[: len(typical) // 10 + 1]
    checked = np.r_[typical, riskiest]
    sample, expected = _as_input(take_rows(scanned, checked)), expected[checked]

    for rows in _in_each_precision(sample):
        with Attempt() as attempt:
            exported = _convert(model, rows)
            _verify(exported, rows, expected, len(typical))
            return exported
    _refuse_categories(sample)
    if isinstance(attempt.error, ValueError):  # it names its cause already
        raise attempt.error
    from ._converter import conversion_failed

    raise conversion_failed(model, attempt.error) from attempt.error


def _in_each_precision(rows: Table) -> Iterator[Table]:
    """Yield the rows as given, and then with float32, which all converters take."""
    yield rows
    if library_of(rows):
        wide = rows.select_dtypes(["number", "bool"], exclude="float32").columns
        if len(wide):
            yield rows.astype(dict.fromkeys(wide, np.float32))
    elif rows.dtype.kind in "biuf" and rows.dtype != np.float32:
        yield rows.astype(np.float32)


def _convert(model: Estimator, rows: Table) -> "ModelProto":
    import skl2onnx

    from ._converter import OPSETS, convertible

    return call(skl2onnx.to_onnx, convertible(model), rows[:1], target_opset=OPSETS)


def _verify(
    exported: "ModelProto", rows: Table, expected: Floats, n_typical: int
) -> None:
    """Refuse a graph that differs from the model. The typical rows come first."""
    found = call(_run, exported, rows)
    for kind, parts in (
        ("typical", slice(n_typical)),
        ("riskiest", slice(n_typical, None)),
    ):
        if fault := _difference(found[parts], expected[parts], kind):
            message = (
                f"The ONNX model would differ from predict_proba {fault}. Its "
                "converter computes in float32, and gets categorical features wrong. "
                "Train on numeric float32 columns, subtract a constant from large "
                "values such as timestamps, and put no scaler in front of trees. Or "
                "use to_plain."
            )
            raise blamed(ValueError(message))


def _refuse_threshold_wrappers(model: Estimator) -> None:
    while link := output_link(model):
        if sets_threshold(model):
            raise ValueError(
                f"to_onnx cannot convert the threshold of {type(model).__name__}. "
                "Export its estimator_, after set_params(threshold={label: "
                "probability}). A best_threshold_ that was tuned on decision_function "
                "is in log-odds, so apply scipy.special.expit to it first."
            )
        model = link.part


def _refuse_categories(X: Table) -> None:
    """Name the category columns, if there are any, as the cause of a failure."""
    names = list(X.select_dtypes("category")) if library_of(X) else []
    if names:
        raise ValueError(
            f"The category columns {names} cannot be converted to ONNX. Replace them "
            "with their cat.codes, or give them as text to an encoder in a Pipeline."
        )


def _as_input(rows: Table) -> Table:
    """Return an array or a pandas frame, the two kinds that skl2onnx reads."""
    if library_of(rows) in ("polars", "pyarrow"):
        return rows.to_pandas()
    return rows if library_of(rows) else np.asarray(rows)


def _run(exported: "ModelProto", X: Table) -> Floats:
    from onnxruntime import InferenceSession

    content = exported.SerializeToString()
    session = InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    parts = [X]
    if library_of(X):  # each column of a frame is an input of its own
        parts = [X.iloc[:, [i]].to_numpy() for i in range(X.shape[1])]
    return session.run(["probabilities"], dict(zip(names, parts, strict=True)))[0]


def _difference(found: Floats, expected: Floats, kind: str) -> str | None:
    """Describe how two tables of probabilities differ, if they do."""
    means = expected.mean(axis=0)
    # An error far below a class's mean probability is harmless, whatever its ratio.
    allowed = _RELATIVE_ERROR * (expected + means / 100)
    differs = ~(np.abs(found - expected) <= allowed).all(axis=1)
    gaps = np.abs(found.mean(axis=0) - means) / np.maximum(means, 1e-300)
    are_few = differs.sum() <= max(_ROWS_ALLOWED * len(found), 1)
    if are_few and gaps.max() < _RELATIVE_ERROR:
        return None
    return (
        f"on {differs.sum()} of {len(found)} {kind} rows, and in their predicted total "
        f"by {gaps.max():.1%}"
    )
