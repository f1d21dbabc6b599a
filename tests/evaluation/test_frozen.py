"""A trained model is calibrated on the rows that `fit` gets, and never sharpened."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from undercal import PriorCorrectedClassifier, correct_proba
from undercal.export import to_plain

from ..helpers import event_ratio, excess_loss, learner, logistic_data
from ..saved_models import Overconfident

BETA = 0.1


def table(seed, beta=1.0):
    X, y, _ = logistic_data(30_000, intercept=-5, seed=seed)
    kept = (y == 1) | (np.random.default_rng(seed).random(len(y)) < beta)
    return X[kept], y[kept]


TRAINING = table(0, BETA)
X_new, _, truth = logistic_data(20_000, intercept=-5, seed=2)


def corrected(base, **options):
    return PriorCorrectedClassifier(FrozenEstimator(base.fit(*TRAINING)), **options)


@pytest.mark.parametrize("held_out_at", [1, BETA], ids=["natural", "downsampled"])
@pytest.mark.parametrize(
    "option", [{"beta": BETA}, {"prevalence": truth.mean()}], ids=str
)
@pytest.mark.parametrize("name", ["booster", "forest"])
def test_held_out_rows_mend_an_overconfident_model(name, option, held_out_at):
    base = RandomForestClassifier(20, random_state=0)
    base = (
        learner("hist", max_depth=6, l2_regularization=1) if name == "booster" else base
    )
    model = corrected(base, **option).fit(*table(1, held_out_at))
    alone = correct_proba(base.predict_proba(X_new), [BETA, 1]).clip(1e-15)
    assert model.report_["calibration"]["slope"] <= 1
    assert excess_loss(model.predict_proba(X_new), truth) < 0.8 * excess_loss(
        alone, truth
    )
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.2)
    if name == "booster":
        assert_allclose(
            to_plain(model).predict_proba(X_new), model.predict_proba(X_new)
        )


@pytest.mark.parametrize(
    "base",
    [
        RandomForestClassifier(20),
        learner("hist", max_depth=8, l2_regularization=0),
        LogisticRegression(),
    ],
    ids=["forest", "booster", "logistic"],
)
def test_its_training_rows_leave_the_formula_alone(base):
    model = corrected(base, beta=BETA).fit(*TRAINING)
    assert model.calibration_ is None
    assert "flatter" in model.report_["held_out"]["source"]
    assert_allclose(
        model.predict_proba(X_new), correct_proba(base.predict_proba(X_new), [BETA, 1])
    )


def test_downsampled_rows_give_the_report_of_the_population():
    model = corrected(LogisticRegression(), beta=BETA).fit(*table(1, BETA))
    held_out, risks = model.report_["held_out"], model.predict_proba(X_new)[:, 1]
    riskiest = np.sort(risks)[-len(risks) // 100 :].mean()
    assert held_out["bands"][0]["predicted"] == pytest.approx(riskiest, rel=0.2)


def test_a_modest_model_is_not_sharpened():
    model = corrected(LogisticRegression(C=1e-4), beta=BETA).fit(*table(1, BETA))
    assert model.calibration_ is None


def test_beta_of_one_calibrates_for_rows_like_these():
    model = corrected(Overconfident(), beta=1).fit(*table(1))
    assert excess_loss(model.predict_proba(X_new), truth) < 0.01


@pytest.mark.parametrize(
    "weights", [None, "balanced"], ids=["another rate", "balanced weights"]
)
def test_rows_that_may_or_may_not_be_downsampled_are_refused(weights):
    model = corrected(LogisticRegression(class_weight=weights), beta=BETA)
    with pytest.raises(ValueError, match=r"unclear whether.*Give prevalence"):
        model.fit(*table(1, 0.01 if weights is None else BETA))
    model.set_params(beta=None, prevalence=truth.mean()).fit(*table(1, BETA))
    assert event_ratio(model, X_new, truth) == pytest.approx(1, abs=0.2)


def test_known_class_weights_are_calibrated_away_but_need_rows():
    model = corrected(LogisticRegression(class_weight={1: 3}), beta=BETA)
    assert event_ratio(model.fit(*TRAINING), X_new, truth) == pytest.approx(1, abs=0.15)
    with pytest.raises(ValueError, match="has class weights"):
        model.fit()
    assert model.set_params(beta=1 / 3).fit().beta_ == 1 / 3


def test_an_oversamplers_rows_are_no_evidence():
    rows = SMOTE(random_state=0).fit_resample(*TRAINING)
    model = PriorCorrectedClassifier(learner("hist", max_depth=6), prevalence=0.01)
    with pytest.raises(ValueError, match=r"SMOTE.*original rows.*calibration=None"):
        model.fit(*rows)
    model.set_params(estimator=LogisticRegression())
    proba = model.fit(*rows).predict_proba(X_new)
    assert (model.report_["held_out"], "SMOTE" in model.summary()) == (None, True)
    model.set_params(calibration=None, self_check=False).fit(*rows)
    assert_allclose(proba, model.predict_proba(X_new))
