from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binom, chisquare, kstest
from sklearn.linear_model import LogisticRegression

from undercal import PriorCorrectedClassifier, undersample
from undercal._tables.engines import engine_for
from undercal._tables.undersample import Cells

from ..helpers import Spy, excess_loss, logistic_data, wrap

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")


def to_dask(frame):
    """Cut into uneven partitions, the first and the last of them empty."""
    dd = pytest.importorskip("dask.dataframe")
    cuts = [0, *np.linspace(0, len(frame), 6).astype(int), len(frame)]
    parts = [frame.iloc[a:b] for a, b in pairwise(cuts)]
    return dd.from_map(lambda i: parts[i], range(len(parts)), meta=frame.iloc[:0])


ENGINES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "dask": to_dask,
}


@pytest.fixture(params=ENGINES)
def engine(request):
    return ENGINES[request.param]


def table(counts, labels=None):
    """Rows sorted by label, so that most partitions lack a class."""
    y = np.repeat(labels or range(len(counts)), counts)
    return pd.DataFrame({"row": np.arange(len(y)), "same": 1.0, "y": y})


@pytest.mark.parametrize(
    ("counts", "options"),
    [
        ([5000, 7], {"sampling_strategy": 0.07}),
        ([30, 5000], {}),
        ([5000, 30], {"beta": 0.5}),
        ([5000, 30], {"beta": 1}),
        ([5000, 900, 30], {}),
        ([5000, 900, 30], {"beta": {1: 0.1}}),
        ([5000, 900, 30], {"sampling_strategy": {0: 1, 2: 10}}),
    ],
)
def test_sizes_and_beta_are_the_estimators(engine, counts, options):
    frame = table(counts)
    sample, beta = undersample(engine(frame), "y", random_state=0, **options)
    model = wrap(Spy(), self_check=False, **options).fit(frame, frame["y"])
    rows = np.asarray(sample["row"])
    assert beta == dict(enumerate(model.class_beta_))
    assert_array_equal(np.bincount(sample["y"]), np.bincount(model.estimator_.y_))
    assert np.all(np.diff(rows) > 0)
    assert_array_equal(np.asarray(sample["y"]), frame["y"][rows])
    assert list(sample.columns) == list(frame)
    is_polars = isinstance(engine(frame), pl.DataFrame | pl.LazyFrame)
    assert type(sample) is (pl.DataFrame if is_polars else pd.DataFrame)


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        (["ok", "fraud"], "string"),
        (["ok", "fraud"], pd.CategoricalDtype(["unused", "ok", "fraud"])),
        ([False, True], bool),
        ([False, True], "boolean"),
        ([-1, 1], "Int8"),
        ([0.0, 1.0], "float32"),
    ],
    ids=str,
)
def test_kinds_of_label(engine, labels, dtype):
    frame = table([2000, 20], labels).astype({"y": dtype})
    sample, beta = undersample(engine(frame), "y", random_state=0)
    assert beta == {labels[0]: 0.01, labels[1]: 1}
    assert {type(label) for label in beta} == {type(labels[0])}
    assert len(sample) == 40


@pytest.mark.slow
def test_seeds_repeat_and_rows_are_drawn_evenly(engine):
    frame = engine(table([5000, 200]))
    draws = [
        np.asarray(undersample(frame, "y", random_state=s)[0]["row"])[:200]
        for s in [*range(25), 0]
    ]
    assert_array_equal(draws[0], draws.pop())
    rows = np.concatenate(draws)
    assert kstest((rows + 0.5) / 5000, "uniform").pvalue > 0.001
    assert chisquare(np.bincount(rows % 16)).pvalue > 0.001
    # Independent draws reach 1 - 0.96**25 of the rows; related ones would reach fewer.
    assert len(set(rows)) / 5000 == pytest.approx(1 - 0.96**25, abs=0.025)
    # Nor do partitions repeat one pattern.
    assert len(set(draws[0] % 1040)) > 170


def test_identical_rows_are_drawn_independently(engine):
    frame = pd.DataFrame({"x": np.arange(8040) % 2, "y": np.arange(8040) >= 8000})
    sample, _ = undersample(engine(frame), "y", beta=0.1, random_state=0)
    assert len(sample) == 840
    assert np.mean(np.asarray(sample["x"])) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("y", "target", "message"),
    [
        ([0, 1] * 5, "label", "no columns named 'label'.*'y'"),
        ([0, 1] * 5, ["y"], "exactly one column"),
        ([0, 1, None, 1, 0] * 2, "y", "2 missing labels"),
        (["a", "b", None, "a", "a"] * 2, "y", "2 missing labels"),
        ([1] * 10, "y", "one class"),
        ([0.5, 1] * 5, "y", "continuous"),
        (np.array([], int), "y", "no rows"),
    ],
)
def test_bad_tables(engine, y, target, message):
    with pytest.raises(ValueError, match=message):
        undersample(engine(pd.DataFrame({"y": y})), target)


def test_other_containers_are_refused():
    for frame in (np.zeros((3, 2)), pd.Series([0, 1]), pl.Series([0, 1])):
        with pytest.raises(
            TypeError, match="must be a pandas, Polars or Dask DataFrame"
        ):
            undersample(frame, "y")


def scan(frame, passes):
    """Return a LazyFrame that notes the columns asked for in each pass."""
    from polars.io.plugins import register_io_source

    def source(columns, predicate, n_rows, batch_size):
        passes.append(columns)
        current = frame(len(passes))
        current = current if predicate is None else current.filter(predicate)
        yield current if columns is None else current.select(columns)

    return register_io_source(source, schema=frame(0).schema)


def test_two_passes_the_first_over_the_label_alone():
    passes = []
    undersample(scan(lambda _: pl.from_pandas(table([5000, 20])), passes), "y")
    assert passes[0] == ["y"]
    assert len(passes) == 2


def test_two_passes_with_dask():
    dd, passes = pytest.importorskip("dask.dataframe"), []
    frame = table([5000, 20])

    def read(_, columns=None):
        passes.append(columns)
        return frame if columns is None else frame[columns]

    undersample(dd.from_map(read, [0], meta=frame.iloc[:0]), "y")
    assert passes[0] == ["y"]
    assert len(passes) == 2


def test_a_table_that_changes_between_passes_is_an_error():
    with pytest.raises(ValueError, match="changed between the two passes"):
        undersample(scan(lambda n: pl.from_pandas(table([5000, 20 + n])), []), "y")


@pytest.mark.parametrize("reader", ["polars", "dask", "cluster"])
def test_from_parquet_files_to_right_probabilities(reader, tmp_path, request):
    X, y, truth = logistic_data(60_000)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y).sort_values("y")
    for part in range(6):
        frame[part * 10_000 :][:10_000].to_parquet(
            tmp_path / f"{part}.parquet", index=False
        )
    if reader == "polars":
        sample, beta = undersample(pl.scan_parquet(tmp_path), "y", random_state=0)
    else:
        lazy = pytest.importorskip("dask.dataframe").read_parquet(tmp_path)
        sample, beta = undersample(lazy, "y", random_state=0)
    if reader == "cluster":
        with request.getfixturevalue("dask_client").as_current():
            pd.testing.assert_frame_equal(
                undersample(lazy, "y", random_state=0)[0], sample
            )
    model = PriorCorrectedClassifier(LogisticRegression(), beta=beta)
    model.fit(sample[list("abcd")].to_numpy(), sample["y"])
    assert excess_loss(model.predict_proba(X), truth) < 0.003
    assert model.class_prior_[1] == pytest.approx(y.mean())


@pytest.mark.parametrize("kind", ["lazy", "dask"])
@pytest.mark.parametrize("model", [wrap(), PriorCorrectedClassifier(Spy(), beta=0.1)])
def test_a_lazy_frame_in_fit_points_here(kind, model):
    frame = table([50, 5])
    for X, y in [(ENGINES[kind](frame), frame["y"]), (frame, ENGINES[kind](frame))]:
        with pytest.raises(TypeError, match=r"undercal.undersample\(frame, target\)"):
            model.fit(X, y)


def test_the_scan_practically_never_falls_short():
    cells = Cells.count(engine_for(table([100_000, 5])), "y", [])
    for size in (1, 30, 1000, 50_000):
        chance = cells.generous_chances(np.array([[size, 5]]))[0, 0]
        assert binom.cdf(size - 1, 100_000, chance) < 1e-13
