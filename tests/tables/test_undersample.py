"""`undersample` with a rate for each segment or row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from undercal import PriorCorrectedClassifier, undersample
from undercal.metrics import sampling_weights

from ..helpers import excess_loss, learner, logistic_data, three_class_data, wrap
from .test_engines import ENGINES, pd, pl, to_dask

FEATURES = list("abcd")


@pytest.fixture(params=ENGINES)
def engine(request):
    return ENGINES[request.param]


def log(n_rows=120_000, seed=0):
    X, y, truth = logistic_data(n_rows, intercept=-5.5, seed=seed)
    shop = np.where(X[:, 0] > 1, "big", np.where(X[:, 1] > 0, "north", "south"))
    frame = pd.DataFrame(X, columns=FEATURES)
    return frame.assign(shop=shop, row=np.arange(n_rows), y=y), truth


def fit_on(sample, rates):
    X = np.column_stack([sample[name] for name in FEATURES])
    model = PriorCorrectedClassifier(LogisticRegression())
    return model.fit(X, np.asarray(sample["y"]), sample_beta=rates)


@pytest.mark.slow
def test_each_segment_gets_its_own_exact_ratio(engine):
    frame, truth = log()
    sample, rates = undersample(
        engine(frame), "y", by="shop", sampling_strategy=0.1, random_state=0
    )
    kept = frame.iloc[np.asarray(sample["row"])]
    assert kept["row"].is_monotonic_increasing
    before, after = (pd.crosstab(each["shop"], each["y"]) for each in (frame, kept))
    assert_array_equal(after[1], before[1])
    assert_array_equal(after[0], 10 * before[1])
    assert_allclose(rates, kept["shop"].map(after[0] / before[0]))
    proba = fit_on(sample, rates).predict_proba(frame[FEATURES].to_numpy())
    assert excess_loss(proba, truth) < 0.004


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_segments_without_events_or_without_a_name_stay(engine, dtype):
    shop = ["b"] * 1000 + ["quiet"] * 900 + [None] * 97 + ["a"] * 3
    y = np.isin(np.arange(2000), [*range(16), 1900, 1997, 1998, 1999])
    frame = pd.DataFrame(
        {"shop": pd.Series(shop, dtype=dtype), "day": 1, "row": range(2000), "y": y}
    )
    sample, rates = undersample(engine(frame), "y", by=["shop", "day"], random_state=0)
    rows = np.asarray(sample["row"])
    assert np.histogram(rows, [0, 1000, 1900, 1997, 2000])[0].tolist() == [32, 9, 2, 3]
    weights = sampling_weights(y[rows], rates)
    assert_allclose(
        np.histogram(rows, [0, 1000, 1900, 1997, 2000], weights=weights)[0],
        [1000, 900, 97, 3],
    )


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "shop"])
def test_a_guided_scan_keeps_hard_rows_at_the_rates_that_it_reports(engine, by):
    frame, truth = log()
    earlier = log(20_000, seed=1)[0]
    pilot = wrap().fit(earlier[FEATURES], earlier["y"])
    options = {"pilot": pilot, "by": by, "sampling_strategy": 0.25, "random_state": 0}
    sample, rates = undersample(engine(frame), "y", **options)
    rows, y = np.asarray(sample["row"]), np.asarray(sample["y"])
    assert np.all(np.diff(rows) > 0)
    assert y.sum() == frame["y"].sum()
    assert np.sum(y == 0) == pytest.approx(4 * y.sum(), rel=0.15 if by else 0)
    assert truth[rows][y == 0].mean() > 2 * truth.mean()

    # Weighted by their rates, the rows kept add up to the table, in each range of risk.
    edges = np.quantile(truth, [0, 0.5, 0.9, 0.99, 1])
    found = np.histogram(truth[rows], edges, weights=sampling_weights(y, rates))[0]
    assert_allclose(found, np.histogram(truth, edges)[0], rtol=0.12)
    proba = fit_on(sample, rates).predict_proba(frame[FEATURES].to_numpy())
    assert excess_loss(proba, truth) < 0.004
    assert_array_equal(undersample(engine(frame), "y", **options)[1], rates)


def test_several_classes_text_labels_and_a_pilot_of_margins_on_arrays(engine):
    X, codes, truth = three_class_data(40_000)
    y = np.array(["a", "b", "c"])[codes]
    frame = pd.DataFrame({"u": X[:, 0], "y": y, "v": X[:, 1]})
    pilot = LinearSVC().fit(X[:3000], y[:3000])
    sample, rates = undersample(engine(frame), "y", pilot=pilot, random_state=0)
    assert rates.shape == (3 * np.sum(y == "c"), 3)
    kept = np.column_stack([sample["u"], sample["v"]])
    model = PriorCorrectedClassifier(LogisticRegression())
    model.fit(kept, np.asarray(sample["y"]), sample_beta=rates)
    assert excess_loss(model.predict_proba(X), truth) < 0.005


class Worker(LogisticRegression):
    """Leaves a file for each process that it scores in."""

    def predict_proba(self, X):
        import os

        (self.folder / str(os.getpid())).touch()
        return super().predict_proba(X)


@pytest.mark.slow
def test_a_cluster_scores_on_its_workers(dask_client, tmp_path):
    frame = log(30_000)[0]
    pilot = Worker().fit(frame[FEATURES], frame["y"])
    pilot.folder = tmp_path
    alone = undersample(to_dask(frame), "y", pilot=pilot, random_state=0)
    with pytest.importorskip("dask").config.set(scheduler=dask_client):
        remote = undersample(to_dask(frame), "y", pilot=pilot, random_state=0)
    assert len(list(tmp_path.iterdir())) > 1
    assert_array_equal(remote[0]["row"], alone[0]["row"])
    assert_array_equal(remote[1], alone[1])


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_booster_guides_a_scan_of_parquet_files(name, tmp_path):
    frame = log(30_000)[0]
    frame.to_parquet(tmp_path / "log.parquet")
    pilot = learner(name).fit(frame[FEATURES], frame["y"])
    sample, rates = undersample(pl.scan_parquet(tmp_path), "y", pilot=pilot, beta=0.1)
    assert sampling_weights(sample["y"], rates).sum() == pytest.approx(
        len(frame), rel=0.1
    )


def test_a_null_among_dasks_integer_labels():
    frame = pd.DataFrame({"y": pd.array([0, 1, None, 0], dtype="Int64")})
    with pytest.raises(ValueError, match="1 missing label"):
        undersample(to_dask(frame), "y")


def test_bad_segments_and_pilots(engine):
    frame = log(2000)[0]
    renamed = frame[FEATURES].add_prefix("x")
    for options, message in [
        ({"by": "nowhere"}, "by must name exactly one column"),
        ({"by": "y"}, "not the target"),
        ({"pilot": LogisticRegression()}, "must be a fitted classifier"),
        ({"pilot": LogisticRegression().fit(renamed, frame["y"])}, "needs the columns"),
        (
            {"pilot": LogisticRegression().fit(renamed.to_numpy(), frame["y"])},
            "4 unnamed",
        ),
        (
            {"pilot": LogisticRegression().fit(frame[FEATURES], frame["shop"])},
            "fitted on the classes",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            undersample(engine(frame), "y", **options)
