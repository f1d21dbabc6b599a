"""One program for each release. The numbers are what that release itself printed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from undercal import (
    AutoUndersampledClassifier,
    PriorCorrectedClassifier,
    UndersampledCalibratedClassifier,
    UndersampledSearchCV,
    sampling_curve,
)
from undercal.export import to_plain
from undercal.metrics import sampled_scorer

from ..helpers import logistic_data

X, y, _ = logistic_data(20_000)
X[:, 0] = 100 * X[:, 0] + 200
X_val, y_val = X[::-2], y[::-2]


class Validated(LogisticRegression):
    """Keeps the validation rows that it gets, as a booster would use them."""

    def fit(self, X, y, eval_set=None, eval_sample_weight=None):
        self.validation_rows_ = eval_set and eval_set[0][0]
        return super().fit(X, y)


def pipeline():
    model = Validated(solver="newton-cholesky", tol=1e-10)
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def program_of_0_1():
    """It scales the validation rows itself, as 0.1 required."""
    scaled = StandardScaler().fit(X).transform(X_val)
    model = UndersampledCalibratedClassifier(pipeline(), random_state=0)
    model.fit(X, y, model__eval_set=[(scaled, y_val)])
    assert_allclose(model.estimator_[-1].validation_rows_, scaled)
    moved = PriorCorrectedClassifier(pipeline(), prevalence=0.01).fit(X, y)
    return [model.sample_indices_.sum(), model.beta_] + [
        each.predict_proba(X[:1])[0, 1] for each in (model, moved)
    ]


def program_of_0_2():
    """It passes raw validation rows, and ends in a plain, calibrated model."""
    model = UndersampledCalibratedClassifier(
        pipeline(), calibration="sigmoid", ensemble=False, random_state=0
    ).fit(X, y, model__eval_set=[(X_val, y_val)])
    scaler, final = model.estimator_
    assert_allclose(final.validation_rows_, scaler.transform(X_val))
    return [model.sample_indices_.sum(), *to_plain(model).predict_proba(X[:2])[:, 1]]


def program_of_0_3():
    """It searches with weights and groups, and draws a curve with a sampled scorer."""
    weights, groups = 1 + (X[:, 1] > 0), np.arange(len(y)) // 10 % 3
    X_few, y_few, space = X[:4000], y[:4000], {"var_smoothing": [1e-9, 1e-3, 1]}
    cv = LeaveOneGroupOut()
    search = UndersampledSearchCV(GaussianNB(), space, cv=cv, random_state=0)
    search.fit(X_few, y_few, weights[:4000], groups=groups[:4000])
    model = UndersampledCalibratedClassifier(GaussianNB(), random_state=0)
    scorer = sampled_scorer("roc_auc", sampling_strategy=0.2)
    curve = sampling_curve(
        model, X, y, betas=[0.1], scoring=scorer, cv=cv, groups=groups
    )
    auto = AutoUndersampledClassifier(GaussianNB(), random_state=0).fit(
        X_few[:900], y_few[:900]
    )
    return [
        search.best_index_,
        search.best_score_,
        search.n_features_in_,
        len(search.classes_),
        *curve["score"],
        auto.predict_proba(X[:1])[0, 1],
        auto.trials_["n_rows"][-1],
    ]


def program_of_0_4():
    """It ships an untuned booster as a plain model, and tunes by several metrics."""
    booster = HistGradientBoostingClassifier(max_iter=30)
    auto = AutoUndersampledClassifier(booster, random_state=0).fit(X, y)
    margins = auto.estimator_.decision_function(X) + auto.log_odds_offset_
    assert_allclose(margins, auto.decision_function(X), atol=1e-6)
    assert_allclose(to_plain(auto).predict_proba(X), auto.predict_proba(X), atol=1e-9)

    linear = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    search = UndersampledSearchCV(
        linear,
        {"C": [1e-4, 1]},
        scoring=["neg_log_loss", "roc_auc"],
        refit="neg_log_loss",
        tolerance=0,
        cv=2,
        random_state=0,
    ).fit(X, y)
    best = search.best_estimator_
    model = UndersampledCalibratedClassifier(linear, random_state=0)
    curve = sampling_curve(model, X, y, betas=[0.1], cv=2, random_state=0)
    return [
        search.best_params_["C"],
        search.multimetric_,
        *best.intercept_,
        best.sampling_loss_,
        *(curve[key][0] for key in ("kept_low", "kept", "kept_high")),
    ]


@pytest.mark.parametrize(
    ("program", "printed"),
    [
        (program_of_0_1, [18584128.0, 0.0485477614, 0.0312539765, 0.00703705153]),
        (program_of_0_2, [18410489.0, 0.0328639808, 0.014488749]),
        (
            program_of_0_3,
            [0, -0.130021854, 4, 2, 0.838489544, 0.838802732, 0.0512602346, 900],
        ),
        (program_of_0_4, [1, 1, -6.36094413, 0, 0.989400158, 0.993225797, 0.997051436]),
    ],
    ids=["0.1", "0.2", "0.3", "0.4"],
)
def test_a_released_program_gives_what_it_gave(program, printed):
    assert_allclose(program(), printed, rtol=1e-5)
