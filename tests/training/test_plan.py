"""The plan follows from the base, the table and the options, without any fit."""

from dataclasses import FrozenInstanceError

import joblib
import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier

from undercal._data.table import read_table
from undercal._training.base import open_base
from undercal._training.plan import Options, Plan, choose_plan

from ..helpers import learner

X, y = np.arange(400.0).reshape(200, 2), np.arange(200) < 10
AUTO = {"sampler": "auto", "tolerance": 0.02, "calibration": "auto"}


def plan_for(base, X=X, **options):
    return choose_plan(*open_base(base, {}, read_table(X, y)), Options(**options))


def method(plan):
    return plan.draw, plan.corrects_in_fit, plan.offset_part


@pytest.mark.parametrize("name", ["logistic", "hist", "lightgbm", "xgboost"])
def test_without_options_it_is_the_papers_method(name):
    assert plan_for(learner(name)) == Plan()
    assert method(Plan()) == ("uniform", False, None)


def test_it_is_frozen_and_changes_nothing():
    base, data = open_base(learner("hist"), {}, read_table(X, y))
    before = joblib.hash([base.estimator, data.X, data.codes])
    plan = choose_plan(base, data, Options(**AUTO))
    assert plan == choose_plan(base, data, Options(**AUTO))
    assert joblib.hash([base.estimator, data.X, data.codes]) == before
    with pytest.raises(FrozenInstanceError):
        plan.draw = "pilot"


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("logistic", {}, ("risk", True, "none")),
        ("logistic", {"solver": "saga"}, ("uniform", False, None)),
        ("lightgbm", {}, ("uniform", False, None)),
        ("lightgbm", {"reg_lambda": 10}, ("pilot", True, "most")),
        ("xgboost", {"max_depth": 6, "learning_rate": 0.3}, ("pilot", True, "all")),
        ("catboost", {}, ("pilot", True, "all")),
        ("hist", {}, ("uniform", False, None)),
    ],
    ids=str,
)
def test_what_auto_chooses(name, settings, expected):
    assert method(plan_for(learner(name, **settings), **AUTO)) == expected


@pytest.mark.parametrize(("n_levels", "draw"), [(99, "pilot"), (100, "level")])
def test_many_levels_steer_the_draw(n_levels, draw):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {"x": X[:, 0], "id": pd.Categorical(np.arange(200) % n_levels)}
    )
    plan = plan_for(learner("lightgbm", reg_lambda=10), frame, **AUTO)
    assert (plan.draw, plan.level_columns) == (draw, (1,) * (draw == "level"))


def test_offsets_undo_only_a_constant_of_the_users_own_pilot():
    options = {"sampler": "guided", "correct_in": "fit"}
    plans = (plan_for(learner("xgboost"), has_own_pilot=k, **options) for k in (0, 1))
    assert [each.offset_part for each in plans] == ["all", "constant"]


def test_correcting_in_training_by_a_shift_by_weights_or_not_at_all():
    assert (
        plan_for(SGDClassifier("log_loss"), correct_in="fit").offset_part == "constant"
    )
    assert plan_for(RandomForestClassifier(), correct_in="fit").offset_part == "none"
    with pytest.raises(ValueError, match="takes neither"):
        plan_for(KNeighborsClassifier(), correct_in="fit")


def test_only_a_random_sampler_has_known_rates():
    plans = (
        plan_for(learner("hist"), sampler=k) for k in (RandomUnderSampler(), SMOTE())
    )
    assert [each.has_known_rates for each in plans] == [True, False]
