import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

from undercal import CalibrationWarning, undersample
from undercal._data import labels as _labels

from ..helpers import Spy, wrap

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

TEXT, FLAGS, NUMBERS = ("ok", "fraud"), (False, True), (7, 3)
KINDS = {
    "strings": (TEXT, np.array),
    "string list": (TEXT, list),
    "objects": (TEXT, lambda v: np.array(v, dtype=object)),
    "object numbers": (NUMBERS, lambda v: pd.Series(v, dtype=object)),
    "zero is rare": ((1, 0), np.array),
    "booleans": (FLAGS, np.array),
    "signs": ((-1, 1), tuple),
    "floats": ((0.0, 1.0), np.array),
    "huge": ((2**62 + 1, 2**62), np.array),
    "pandas": (TEXT, lambda v: pd.Series(v, index=np.arange(len(v))[::-1])),
    "pandas objects": (TEXT, lambda v: pd.Series(v, dtype=object)),
    "pandas string": (TEXT, lambda v: pd.Series(v, dtype="string[python]")),
    "pandas arrow": (TEXT, lambda v: pd.Series(v, dtype="string[pyarrow]")),
    "pandas Int64": (NUMBERS, lambda v: pd.Series(v, dtype="Int64")),
    "pandas boolean": (FLAGS, lambda v: pd.Series(v, dtype="boolean")),
    "categorical": (TEXT, lambda v: pd.Series(pd.Categorical(v, ["x", "ok", "fraud"]))),
    "bare categorical": (NUMBERS, pd.Categorical),
    "pandas index": (TEXT, pd.Index),
    "polars": (TEXT, pl.Series),
    "polars bool": (FLAGS, pl.Series),
    "polars enum": (TEXT, lambda v: pl.Series(v, dtype=pl.Enum(["ok", "x", "fraud"]))),
    "polars categorical": (TEXT, lambda v: pl.Series(v, dtype=pl.Categorical)),
    "arrow": (NUMBERS, pa.array),
    "arrow chunks": (TEXT, lambda v: pa.chunked_array([v[:9], v[9:]])),
    "arrow dictionary": (TEXT, lambda v: pa.array(v).dictionary_encode()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_events_at_one_in_a_thousand_keep_their_label(kind):
    names, container = KINDS[kind]
    is_event = np.arange(20_000) % 1000 == 7  # none is among the rows that are probed
    labels = container([names[each] for each in is_event.tolist()])
    model = wrap(Spy()).fit(np.zeros((len(is_event), 1)), labels)
    assert model.classes_.tolist() == sorted(names)
    assert sorted(set(np.asarray(model.estimator_.y_).tolist())) == sorted(names)
    assert model.class_prior_[sorted(names).index(names[1])] == 0.001


@pytest.mark.parametrize("library", [pd, pl])
def test_undersample_finds_a_rare_text_label(library):
    labels = ["fraud" if row % 1000 == 7 else "ok" for row in range(20_000)]
    sample, beta = undersample(library.DataFrame({"y": labels}), "y", random_state=0)
    assert sorted(sample["y"]) == ["fraud"] * 20 + ["ok"] * 20
    assert beta["ok"] == 20 / 19_980


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_any_labels_give_the_same_model(kind, data):
    X, y = data
    names, container = KINDS[kind]
    labels = container([names[value] for value in y])
    reference = wrap(threshold="prior").fit(X, y)
    model = wrap(threshold="prior").fit(X, labels)

    assert model.classes_.tolist() == sorted(names)
    column = model.classes_.tolist().index(names[1])
    assert_allclose(model.predict_proba(X)[:, column], reference.predict_proba(X)[:, 1])
    predicted = model.predict(X).tolist()
    assert predicted == [names[value] for value in reference.predict(X)]
    assert type(predicted[0]) is type(names[0])
    seen = wrap(Spy()).fit(X, labels)
    assert list(seen.estimator_.y_) == [names[v] for v in y[seen.sample_indices_]]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_series_reaches_the_base_with_its_index(dtype, data):
    X, y = data
    labels = pd.Series(np.array(TEXT)[y], np.arange(len(y))[::-1], dtype, "outcome")
    model = wrap(Spy()).fit(X, labels)
    pd.testing.assert_series_equal(
        model.estimator_.y_, labels.iloc[model.sample_indices_]
    )


@pytest.mark.slow
def test_every_configuration_ignores_the_names_of_the_classes(options, data):
    X, y = data
    named = wrap(**options).fit(X, np.array(TEXT)[y])
    expected = wrap(**options).fit(X, y).predict_proba(X)[:, 1]
    assert_allclose(named.predict_proba(X)[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_encoding_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    y = rng.geometric(10 ** rng.uniform(-2.5, 0), rng.integers(1, 2000)) - 5
    labels = _labels.read_labels(y)
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    assert_array_equal(labels.classes, classes)
    assert_array_equal(labels.codes, codes)
    assert_array_equal(labels.counts, counts)


GAPS = ["a", None, "b", "a", None, "a"]


@pytest.mark.parametrize(
    "y",
    [
        GAPS,
        ["a", np.nan, "b", "a", np.nan, "a"],
        np.array([0, np.nan, 1, 0, np.nan, 0]),
        np.array(["a", pd.NA, "b", "a", None, "a"], dtype=object),
        np.ma.array([0, 0, 1, 0, 0, 0], mask=[0, 1, 0, 0, 1, 0]),
        pd.Series(GAPS),
        pd.Series(GAPS, dtype="category"),
        pd.Series(GAPS, dtype="string[python]"),
        pd.Series(GAPS, dtype="string[pyarrow]"),
        pd.Series([0, None, 1, 0, None, 0], dtype="Int64"),
        pd.Series([0, None, 1, 0, None, 0], dtype="boolean"),
        pl.Series(GAPS),
        pl.Series([0, None, 1, 0, None, 0]),
        pa.array(GAPS).dictionary_encode(),
    ],
)
def test_missing_labels_are_counted(y):
    with pytest.raises(ValueError, match="2 missing labels"):
        wrap().fit(np.zeros((6, 1)), y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([None] * 4, "4 missing labels"),
        ([1, 1, 1, 1], "one class"),
        ([0, 0, 1, 0.5], "continuous"),
        ([0, 0, 1, np.inf], "continuous"),
        (np.eye(4), "Multi-output"),
        (["a", "a", "b", 1], "mixes text and numbers"),
        (np.arange(4).astype("datetime64[ns]"), "Unknown label type"),
        ([0, 0, 1], "X .* has 4 rows, and y has 3"),
        ([], "no rows"),
        (None, "requires y"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        wrap().fit(np.zeros((4, 1)), y)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
def test_a_column_vector_is_flattened_with_a_warning(container, data):
    X, y = data
    with pytest.warns(DataConversionWarning):
        model = wrap().fit(X, container(y[:, None]))
    assert_array_equal(model.predict_proba(X), wrap().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("stray", ["Fraud", "fraud ", " OK"])
def test_near_duplicate_labels_warn(stray):
    y = ["ok"] * 50 + ["fraud"] * 9 + [stray]
    with pytest.warns(CalibrationWarning, match=f"{stray!r}.*letter case") as caught:
        wrap(Spy()).fit(np.zeros((60, 1)), y)
    assert caught[0].filename == __file__
