"""Every classifier that needs no arguments, in each estimator with default options.

Each gives sound probabilities or a refusal that is named here, and changes no input.
"""

from inspect import signature
from itertools import product

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import all_estimators

from undercal import CalibrationWarning, PriorCorrectedClassifier, UndersampledSearchCV
from undercal.export import to_plain

from ..helpers import BOOSTERS, auto, logistic_data, wrap

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore"),  # default settings draw many a warning
    pytest.mark.filterwarnings(f"error::undercal.{CalibrationWarning.__name__}"),
]

N_ROWS, UPSTREAM_BETA = 60_000, 0.01
ESTIMATORS = "default", "auto", "search", "prior"
# The formula needs probabilities, and these two estimators apply it to the base's own.
NEED_PROBABILITIES = "prior", "search"
# These know next to nothing: an SVC on many majority rows puts every row on their side.
WITHOUT_SKILL = "DummyClassifier", "SVC"
# On these rows they fail by themselves too, and their own error must come through.
REFUSALS = {"NuSVC": "nu is infeasible", "RadiusNeighborsClassifier": "No neighbors"}
# A search gives these thousands of rows, and their time grows with the cube of that.
TOO_SLOW_TO_SEARCH = "GaussianProcessClassifier", "LabelPropagation", "LabelSpreading"


def needs_no_arguments(kind):
    parameters = signature(kind).parameters.values()
    return all(each.default is not each.empty for each in parameters)


CLASSIFIERS = {
    name: kind
    for name, kind in all_estimators(type_filter="classifier")
    if needs_no_arguments(kind) and name != "SelfTrainingClassifier"  # it has no base
}


def fit_unchanged(which, base, X, y):
    """Fit one of the four estimators, and check that it leaves its inputs alone."""
    if which == "prior":
        kept = (y == 1) | (np.random.default_rng(0).random(len(y)) < UPSTREAM_BETA)
        X, y = X[kept], y[kept]
    model = {
        "default": lambda: wrap(base),
        "auto": lambda: auto(base),
        "search": lambda: UndersampledSearchCV(base, {}, cv=2, random_state=0),
        "prior": lambda: PriorCorrectedClassifier(base, beta=UPSTREAM_BETA),
    }[which]()
    before = joblib.hash([X, y, base.get_params()])
    try:
        return model.fit(X, y)
    finally:
        assert joblib.hash([X, y, base.get_params()]) == before


def check_sound(model, X, truth, least_d2):
    risk = model.predict_proba(X)[:, 1]
    assert 0 < risk.min() <= risk.max() < 1
    assert 1 / 1.4 < risk.sum() / truth.sum() < 1.4
    loss, null_loss = (
        -np.mean(truth * np.log(each) + (1 - truth) * np.log1p(-each))
        for each in (risk, truth.mean())
    )
    assert 1 - loss / null_loss > least_d2


def small_counts(n_rows, seed):
    """Return columns of counts, which every kind of naive Bayes takes."""
    X, y, truth = logistic_data(n_rows, intercept=-6.3, seed=seed)
    return np.clip(X + 1, 0, 3).round(), y, truth


@pytest.mark.parametrize(
    ("name", "which"),
    [
        (name, which)
        for name, which in product(CLASSIFIERS, ESTIMATORS)
        if not (which == "search" and name in TOO_SLOW_TO_SEARCH)
    ],
)
def test_a_classifier_of_scikit_learn(name, which):
    base = CLASSIFIERS[name]()
    (X, y, _), (X_new, _, truth) = small_counts(N_ROWS, 0), small_counts(4000, 1)
    if which in NEED_PROBABILITIES and not hasattr(base, "predict_proba"):
        with pytest.raises(ValueError, match="has no predict_proba"):
            fit_unchanged(which, base, X, y)
    elif name in REFUSALS and (name, which) != ("NuSVC", "default"):
        with pytest.raises((ValueError, CalibrationWarning), match=REFUSALS[name]):
            fit_unchanged(which, base, X, y).predict_proba(X_new)
    else:
        least_d2 = -0.005 if name in WITHOUT_SKILL else 0
        check_sound(fit_unchanged(which, base, X, y), X_new, truth, least_d2)


def shops(n_rows, seed, names):
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(seed)
    amount, shop = rng.standard_normal(n_rows), rng.integers(5, size=n_rows)
    truth = expit(-6 + amount + np.array([0, 2, 0, 1, -1])[shop])
    X = pd.DataFrame({"金額": amount, "店舗": pd.Categorical(np.array(names)[shop])})
    return X, (rng.random(n_rows) < truth).astype(int), truth


def default_booster(name):
    library = pytest.importorskip(name)
    if name == "lightgbm":
        return library.LGBMClassifier(n_jobs=1, verbose=-1)
    if name == "xgboost":
        return library.XGBClassifier(n_jobs=1, enable_categorical=True)
    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    # A fifth of its rounds, at a rate that overfits as its default does on all rows.
    return library.CatBoostClassifier(200, 0.3, cat_features=["店舗"], **quiet)


@pytest.mark.parametrize("which", ESTIMATORS)
@pytest.mark.parametrize("name", BOOSTERS)
def test_a_booster_with_japanese_names_and_then_other_categories(name, which):
    names = ["Fukuoka", "Kyoto", "Osaka", "Sapporo", "Tokyo"]
    (X, y, _), (X_new, _, truth) = shops(N_ROWS, 0, names), shops(4000, 1, names)
    model = fit_unchanged(which, default_booster(name), X, y)
    check_sound(model, X_new, truth, 0.04)
    rows, batch = with_two_shops(X_new)
    for each in model, to_plain(model):
        assert_allclose(each.predict_proba(batch), model.predict_proba(rows), rtol=1e-3)


def with_two_shops(X):
    """Return some rows, and the same with the categories that they alone would get."""
    rows = X[X["店舗"].cat.codes.isin([1, 3])]
    return rows, rows.astype({"店舗": str}).astype({"店舗": "category"})


@pytest.mark.parametrize("which", ["default", "auto"])
@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize("is_piped", [False, True])
def test_levels_with_japanese_names(name, which, is_piped):
    names, base = (
        ["東京都", "東北県", "東山県", "東川県", "東村県"],
        default_booster(name),
    )
    (X, y, _), (X_new, _, truth) = shops(N_ROWS, 0, names), shops(4000, 1, names)
    base = make_pipeline(FunctionTransformer(), base) if is_piped else base
    model = (wrap if which == "default" else auto)(base).fit(X, y)
    check_sound(model, X_new, truth, 0.08)
    rows, batch = with_two_shops(X_new)
    assert_allclose(model.predict_proba(batch), model.predict_proba(rows))
