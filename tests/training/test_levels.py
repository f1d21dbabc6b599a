"""Category columns with many levels steer the draw."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone

from undercal._data.containers import level_codes
from undercal._data.labels import read_labels
from undercal._data.table import Data
from undercal._training.levels import draw_by_level

from ..helpers import auto, excess_loss, learner, lost

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")


def shops(n_rows=100_000, n_levels=200, seed=0):
    """Return a frame in which the shop holds most of the signal, y, and the truth."""
    effects = 1.5 * np.random.default_rng(0).standard_normal(n_levels)
    rng = np.random.default_rng([1, seed])
    shop, x = rng.integers(n_levels, size=n_rows), rng.standard_normal(n_rows)
    truth = expit(-6.2 + effects[shop] + 0.3 * x)
    frame = pd.DataFrame({"x": x, "shop": pd.Categorical(shop, range(n_levels))})
    return frame, (rng.random(n_rows) < truth).astype(int), truth


def as_polars(frame, kind):
    texts = frame["shop"].astype(str).tolist()
    kind = pl.Enum(sorted(set(texts))) if kind == "enum" else pl.Categorical
    return pl.DataFrame(
        {"x": frame["x"].to_numpy(), "shop": pl.Series(texts, dtype=kind)}
    )


FORMS = {
    "pandas": lambda frame: frame,
    "numbers": lambda frame: frame.astype({"shop": int}),
    "array": lambda frame: frame.to_numpy(dtype=float),
    "polars numbers": lambda frame: pl.from_pandas(frame.astype({"shop": int})),
    "polars": lambda frame: as_polars(frame, "categorical"),
    "enum": lambda frame: as_polars(frame, "enum"),
}
DECLARATIONS = [
    ("lightgbm", "pandas", {}, {}),
    ("lightgbm", "numbers", {}, {"categorical_feature": ["shop"]}),
    ("lightgbm", "array", {}, {"categorical_feature": [1]}),
    ("lightgbm", "array", {"cat_feature": "1"}, {}),
    ("xgboost", "pandas", {"enable_categorical": True}, {}),
    ("xgboost", "polars", {"enable_categorical": True}, {}),
    ("xgboost", "enum", {"enable_categorical": True}, {}),
    ("xgboost", "array", {"enable_categorical": True, "feature_types": ["q", "c"]}, {}),
    ("catboost", "pandas", {"cat_features": ["shop"]}, {}),
    ("catboost", "numbers", {}, {"cat_features": [1]}),
    ("hist", "pandas", {}, {}),
    ("hist", "enum", {}, {}),
    ("hist", "array", {"categorical_features": [False, True]}, {}),
    ("hist", "polars numbers", {"categorical_features": ["shop"]}, {}),
]


def penalised(name, **settings):
    return learner(name, **settings | ({"reg_lambda": 5} if name == "lightgbm" else {}))


@cache
def excess_on_all_rows(name):
    """Return the loss of a library's first declaration, which the others must match."""
    frame, y, truth = shops(300_000)
    settings = next(each[2] for each in DECLARATIONS if each[0] == name)
    proba = penalised(name, **settings).fit(frame, y).predict_proba(frame[:50_000])
    return excess_loss(proba, truth[:50_000])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(categorical_feature|cat_feature)")
@pytest.mark.parametrize(("name", "form", "settings", "params"), DECLARATIONS, ids=str)
def test_every_way_to_declare_categories_steers_the_draw(name, form, settings, params):
    frame, y, truth = shops(300_000)
    X = FORMS[form](frame)
    model = auto(penalised(name, **settings), tolerance=0.05).fit(X, y, **params)
    assert model.beta_ < 0.4
    ours, null = (
        excess_loss(proba, truth[:50_000])
        for proba in (model.predict_proba(X[:50_000]), model.class_prior_)
    )
    best = excess_on_all_rows(name)
    assert (ours - best) / (null - best) < 0.05
    if name == "catboost":  # steering would leak the labels into its counts
        assert model.sampler_ == "uniform"
        return
    drawn = model.sample_indices_[y[model.sample_indices_] == 0]
    # Every shop gets majority rows, and risky shops get more.
    assert frame["shop"].iloc[drawn].nunique() == 200
    assert truth[drawn].mean() > 1.5 * truth.mean()


@pytest.mark.slow
def test_lightgbm_keeps_its_skill_on_thousands_of_levels():
    (X, y, _), (X_new, _, truth) = (shops(400_000, 3000, seed) for seed in range(2))
    base = learner("lightgbm", reg_lambda=10, max_depth=4, learning_rate=0.1)
    model = auto(base).fit(X, y)
    assert model.beta_ < 0.4
    assert lost(model, clone(base).fit(X, y), X_new, truth) < 0.04


def test_lightgbm_gets_its_settings_in_the_units_of_the_sample():
    X, y, _ = shops()
    model = auto(learner("lightgbm", lambda_l2=4, cat_smooth=90), tolerance=0.3).fit(
        X, y
    )
    share, settings = len(model.sample_indices_) / len(y), model.estimator_.get_params()
    assert share < 0.2
    assert_allclose(
        [settings["lambda_l2"], settings["cat_smooth"]], [4 * share, 90 * share]
    )
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)


def test_few_levels_leave_the_draw_to_the_usual_sampler():
    X, y, _ = shops(n_levels=30)
    assert auto(learner("hist")).fit(X, y).sampler_ == "uniform"


def test_weights_make_each_levels_rows_add_up_and_other_rows_have_no_say():
    frame, y, _ = shops(20_000, 20)
    levels = level_codes(frame, 1)
    is_held_out = np.arange(len(y)) % 4 == 0
    tables = [
        Data(frame, read_labels(each)) for each in (y, np.where(is_held_out, 1 - y, y))
    ]
    subsets = [each.whole.without(is_held_out) for each in tables]
    sizes = np.minimum(subsets[0].counts, 4000)
    (sample,), (other,) = (
        draw_by_level(data, [levels], subset, sizes, 1, np.random.default_rng(0))
        for data, subset in zip(tables, subsets, strict=True)
    )
    assert_array_equal(sample.rows, other.rows)
    assert not is_held_out[sample.rows].any()
    totals = np.bincount(levels[sample.rows], sample.population_weights(tables[0]))
    assert_allclose(totals, np.bincount(levels[~is_held_out]), rtol=0.03)


@pytest.mark.parametrize(
    "make",
    [
        lambda values: pd.DataFrame({"a": pd.Categorical(values)}),
        lambda values: pd.DataFrame({"a": values}),
        lambda values: pl.DataFrame({"a": values}),
        lambda values: pl.DataFrame({"a": pl.Series(values, dtype=pl.Categorical)}),
        lambda values: np.array(values, dtype=object)[:, None],
        lambda values: [[value] for value in values],
    ],
)
def test_levels_are_numbered_alike_in_any_container(make):
    assert level_codes(make(["z", "a", None, "z", "b", None]), 0).tolist() == [
        0,
        1,
        2,
        0,
        3,
        2,
    ]


@pytest.mark.parametrize("text", ["string[pyarrow]", object])
def test_the_names_of_levels_change_neither_the_model_nor_the_table(text):
    numbered, y, _ = shops()
    numbered.loc[::50, "shop"] = np.nan
    names = pd.Index([f"shop {200 - number}" for number in range(200)], dtype=text)
    named = numbered.assign(shop=numbered["shop"].cat.rename_categories(names))
    before = named.copy()

    model = auto(learner("lightgbm")).fit(named, y)
    expected = auto(learner("lightgbm")).fit(numbered, y).predict_proba(numbered)

    assert len(model.sample_indices_) < len(y)
    assert model.estimator_.booster_.pandas_categorical == [names.tolist()]
    assert_array_equal(model.predict_proba(named), expected)
    pd.testing.assert_frame_equal(named, before)
    assert named["shop"].cat.categories.dtype == names.dtype
