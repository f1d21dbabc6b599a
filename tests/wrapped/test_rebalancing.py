import numpy as np
import pytest
from imblearn.ensemble import BalancedBaggingClassifier, BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler, TomekLinks
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from undercal import CalibrationWarning, PriorCorrectedClassifier, correct_proba

from ..helpers import bare, learner, logistic_data, wrap

BALANCED = LogisticRegression(class_weight="balanced")


@pytest.mark.parametrize(
    ("base", "named"),
    [
        (BALANCED, "estimator__class_weight='balanced'"),
        (LogisticRegression(class_weight={1: 5}), "class_weight={1: 5}"),
        (make_pipeline(StandardScaler(), BALANCED), "logisticregression__class_weight"),
        (
            VotingClassifier([("a", BaggingClassifier(BALANCED))], voting="soft"),
            "a__estimator__class_weight",
        ),
        (
            GridSearchCV(LogisticRegression(), {"class_weight": ["balanced"]}),
            "class_weight",
        ),
        (sampling_pipeline(SMOTE(), LogisticRegression()), "estimator__smote=SMOTE"),
        (BalancedRandomForestClassifier(5), "sampling_strategy"),
        (BalancedBaggingClassifier(LogisticRegression()), "sampling_strategy"),
        (GaussianNB(priors=[0.5, 0.5]), "priors"),
    ],
)
def test_warns_names_the_setting_and_does_not_compensate(base, named, data):
    model = bare(base, sampling_strategy=0.1, self_check=False)
    with pytest.warns(CalibrationWarning, match=named):
        model.fit(*data)
    X = data[0][:20]
    expected = correct_proba(model.estimator_.predict_proba(X), model.class_beta_)
    assert_allclose(model.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("library", "name", "setting"),
    [
        ("xgboost", "XGBClassifier", {"scale_pos_weight": 9}),
        ("lightgbm", "LGBMClassifier", {"scale_pos_weight": 9, "verbose": -1}),
        ("lightgbm", "LGBMClassifier", {"is_unbalance": True, "verbose": -1}),
    ],
)
def test_boosters(library, name, setting, data):
    base = getattr(pytest.importorskip(library), name)(n_estimators=3, **setting)
    with pytest.warns(CalibrationWarning, match=next(iter(setting))):
        bare(base, sampling_strategy=0.1, self_check=False).fit(*data)


@pytest.mark.parametrize(
    "around",
    [
        FixedThresholdClassifier,
        lambda search: BaggingClassifier(search, n_estimators=2),
        lambda search: VotingClassifier([("a", search)], voting="soft"),
        lambda search: StackingClassifier([("a", GaussianNB())], search),
    ],
)
def test_a_setting_that_a_nested_search_chose_is_named_once(around, data):
    search = GridSearchCV(LogisticRegression(), {"class_weight": ["balanced"]}, cv=2)
    with pytest.warns(CalibrationWarning) as caught:
        bare(around(search), sampling_strategy=0.1, self_check=False).fit(*data)
    assert str(caught[0].message).count("class_weight='balanced'") == 1


def test_catboost_style_setting_and_cleaning_at_one_to_one(data):
    class Auto(GaussianNB):
        def __init__(self, auto_class_weights="Balanced"):
            super().__init__()
            self.auto_class_weights = auto_class_weights

    with pytest.warns(CalibrationWarning, match="auto_class_weights"):
        bare(Auto(), sampling_strategy=0.1).fit(*data)
    with pytest.warns(CalibrationWarning, match="TomekLinks"):
        bare(sampling_pipeline(TomekLinks(), LogisticRegression())).fit(*data)


@pytest.mark.parametrize(
    ("base", "options"),
    [
        (BALANCED, {}),
        (sampling_pipeline(RandomUnderSampler(), LogisticRegression()), {}),
        (LogisticRegression(class_weight={0: 2, 1: 2}), {"sampling_strategy": 0.1}),
        (BALANCED, {"sampling_strategy": 0.1, "calibration": "sigmoid"}),
        (CalibratedClassifierCV(BALANCED), {"sampling_strategy": 0.1}),
        (
            wrap(LinearSVC(class_weight="balanced"), calibration="sigmoid"),
            {"sampling_strategy": 0.1},
        ),
        (
            make_pipeline(SelectFromModel(BALANCED), LogisticRegression()),
            {"sampling_strategy": 0.1},
        ),
    ],
)
def test_silent_where_the_setting_does_no_harm(base, options):
    X, y, _ = logistic_data(10_000)
    model = bare(base).set_params(**options).fit(X, y)  # a warning would fail the test
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize(
    "name", ["neg_subsample", "neg_bagging", "neg_bagging_fraction"]
)
def test_lightgbms_bagging_of_one_class_under_any_name(name, data):
    base = learner("lightgbm", subsample_freq=1, **{name: 0.2})
    with pytest.warns(CalibrationWarning, match=name):
        PriorCorrectedClassifier(base, beta=0.2, calibration=None).fit(*data)


@pytest.mark.parametrize(
    "setting", [{"neg_bagging_fraction": 0.2}, {"is_unbalance": "false"}]
)
def test_lightgbm_settings_that_do_nothing(setting, data):
    idle, plain = (
        bare(learner("lightgbm", **each), sampling_strategy=0.1).fit(*data)
        for each in (setting, {})
    )
    assert_allclose(idle.predict_proba(data[0]), plain.predict_proba(data[0]))


@pytest.mark.parametrize("name", ["lightgbm", "tree"])
def test_automatic_weights_on_top_of_weights_that_balance(name, data):
    X, y = data
    weights = np.where(y, (1 - y).sum() / y.sum(), 1)
    base = (
        DecisionTreeClassifier(class_weight="balanced")
        if name == "tree"
        else learner(name, is_unbalance=True)
    )
    with pytest.raises(ValueError, match="unclear whether X was downsampled"):
        PriorCorrectedClassifier(base, beta=0.05, calibration=None).fit(X, y, weights)


def test_catboost(data):
    base = learner("catboost", auto_class_weights="Balanced")
    with pytest.warns(CalibrationWarning, match="auto_class_weights"):
        bare(base, sampling_strategy=0.1).fit(*data)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("logistic", {"class_weight": {1: 30}}),
        ("hist", {"class_weight": "balanced"}),
        ("lightgbm", {"is_unbalance": True}),
        ("lightgbm", {"scale_pos_weight": 30}),
        ("xgboost", {"scale_pos_weight": 30}),
        ("xgboost", {"base_score": 0.01}),
        ("catboost", {"scale_pos_weight": 30}),
        ("catboost", {"class_weights": [1, 30]}),
        ("catboost", {"auto_class_weights": "Balanced"}),
    ],
    ids=str,
)
def test_by_default_class_weights_are_switched_off_and_reported(name, setting, data):
    small = {"l2_regularization": 1} if name == "hist" else {}  # it needs no scaling
    base = make_pipeline(StandardScaler(), learner(name, **setting | small))
    weighted, plain = (
        wrap(each, sampling_strategy=0.2).fit(*data)
        for each in (base, make_pipeline(StandardScaler(), learner(name, **small)))
    )
    assert_allclose(weighted.predict_proba(data[0]), plain.predict_proba(data[0]), 1e-5)
    ((key, (given, _)),) = weighted.report_["changed_settings"].items()
    assert {key.partition("__")[2]: given} == setting
    assert setting.items() <= base[-1].get_params().items()


@pytest.mark.parametrize(
    "base",
    [
        GaussianNB(priors=[0.5, 0.5]),
        sampling_pipeline(SMOTE(), LogisticRegression()),
        BalancedBaggingClassifier(LogisticRegression(), n_estimators=3),
    ],
    ids=["priors", "smote", "bagging"],
)
def test_any_other_rebalancing_is_calibrated_away(base):
    X, y, truth = logistic_data(10_000)
    proba = wrap(base, sampling_strategy=0.1).fit(X, y).predict_proba(X)[:, 1]
    assert proba.mean() == pytest.approx(truth.mean(), rel=0.12)


def test_beta_that_nearly_undoes_automatic_weights_is_ambiguous(data):
    X, y = data
    exact = y.sum() / (1 - y).sum()
    model = PriorCorrectedClassifier(clone(BALANCED), beta=exact).fit(X, y)
    assert model.class_prior_[1] == pytest.approx(y.mean())
    with pytest.raises(ValueError, match="unclear whether X was downsampled"):
        model.set_params(beta=1.1 * exact).fit(X, y)
    model.set_params(estimator__class_weight=None, beta=1).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.02)


@pytest.mark.parametrize("weight", [50, 40])
def test_the_whole_tables_class_weights_on_downsampled_rows_are_refused(weight):
    X, y, _ = logistic_data(intercept=-1)
    base = LogisticRegression(class_weight={1: weight})
    with pytest.raises(ValueError, match="unclear whether X was downsampled"):
        PriorCorrectedClassifier(base, beta=0.02).fit(X, y)
