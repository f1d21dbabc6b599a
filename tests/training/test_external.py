import numpy as np
import pytest
from imblearn.combine import SMOTETomek
from imblearn.over_sampling import SMOTE, SMOTENC, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import (
    ClusterCentroids,
    NearMiss,
    RandomUnderSampler,
    TomekLinks,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ..helpers import bare, excess_loss, logistic_data, wrap

SAMPLERS = [
    NearMiss(),
    TomekLinks(),
    SMOTE(),
    SMOTETomek(),
    ClusterCentroids(),
    RandomOverSampler(),
]


@pytest.mark.parametrize("strategy", ["auto", 0.3, {"ok": 500}])
def test_reproduces_an_existing_pipeline(strategy, data):
    X, y = data[0], np.array(["ok", "fraud"])[data[1]]
    sampler = RandomUnderSampler(sampling_strategy=strategy, random_state=42)
    model = wrap(sampler=sampler).fit(X, y)
    assert not hasattr(sampler, "sample_indices_")
    theirs = make_pipeline(sampler, LogisticRegression()).fit(X, y)
    assert_array_equal(model.sample_indices_, np.sort(sampler.sample_indices_))
    assert_allclose(model.predict_proba_uncorrected(X), theirs.predict_proba(X))
    assert model.beta_ == np.sum(y[model.sample_indices_] == "ok") / np.sum(y == "ok")


def test_further_draws_differ_from_the_first(data):
    model = wrap(sampler=RandomUnderSampler(random_state=1), n_estimators=3).fit(*data)
    assert len({tuple(rows) for rows in model.estimators_samples_}) == 3


@pytest.mark.slow
@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_other_samplers_need_calibration_and_work_with_it(sampler):
    X, y, truth = logistic_data(6000)
    with pytest.raises(ValueError, match="formula assumes random sampling"):
        bare(sampler=sampler).fit(X, y)
    by_default = wrap(sampler=sampler).fit(X, y).predict_proba(X)
    assert by_default[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)
    proba = (
        wrap(sampler=sampler, calibration="sigmoid", cv=3).fit(X, y).predict_proba(X)
    )
    assert proba[:, 1].mean() == pytest.approx(y.mean(), rel=0.03)
    assert excess_loss(proba, truth) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("sampler", [SMOTE(), NearMiss()], ids=str)
def test_frames_give_the_same_model_as_arrays(library, sampler, data):
    X, y = data
    module = pytest.importorskip(library)
    build = module.table if library == "pyarrow" else module.DataFrame
    frame = build(dict(zip("abcd", X.T, strict=True)))
    model = wrap(sampler=sampler, calibration="sigmoid", cv=2)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(frame, y).predict_proba(frame), expected, rtol=1e-6)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_weights_cannot_follow_synthetic_rows(n_jobs, data):
    with pytest.raises(ValueError, match="new rows, which have no sample_weight"):
        wrap(sampler=SMOTE(), calibration="sigmoid", n_jobs=n_jobs).fit(
            *data, np.ones(len(data[1]))
        )


@pytest.mark.parametrize("calibration", [None, "sigmoid"])
def test_replacement_and_a_second_size_are_refused(calibration, data):
    model = wrap(sampler=RandomUnderSampler(replacement=True), calibration=calibration)
    with pytest.raises(ValueError, match="replacement=False"):
        model.fit(*data)
    with pytest.raises(ValueError, match="sets the size of the sample itself"):
        model.set_params(sampler__replacement=False, beta=0.1).fit(*data)


def test_a_sampler_that_also_transforms_is_refused(data):
    sampler = make_pipeline(StandardScaler(), SMOTE())
    with pytest.raises(ValueError, match="trained on transformed rows"):
        wrap(sampler=sampler, calibration="sigmoid").fit(*data)


def test_a_polars_frame_with_a_named_text_column(data):
    pl, (X, y) = pytest.importorskip("polars"), data
    pytest.importorskip("pandas")
    frame = pl.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    encoder = OneHotEncoder(sparse_output=False)
    base = make_pipeline(
        make_column_transformer((encoder, ["kind"]), remainder="passthrough"),
        LogisticRegression(),
    )
    model = wrap(base, sampler=SMOTENC(["kind"]), calibration="sigmoid", cv=2).fit(
        frame, y
    )
    assert model.predict_proba(frame)[:, 1].mean() == pytest.approx(y.mean(), rel=0.05)


def test_only_a_random_sampler_can_be_corrected_in_training():
    X, y, truth = logistic_data(20_000)
    model = wrap(sampler=RandomUnderSampler(sampling_strategy=0.2), correct_in="fit")
    assert excess_loss(model.fit(X, y).estimator_.predict_proba(X), truth) < 0.005
    with pytest.raises(ValueError, match="NearMiss has none"):
        wrap(sampler=NearMiss(), calibration="sigmoid", correct_in="fit").fit(X, y)
