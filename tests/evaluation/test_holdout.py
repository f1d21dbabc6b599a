import tracemalloc

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB

from undercal import PriorCorrectedClassifier
from undercal._data.labels import read_labels
from undercal._data.table import Data
from undercal._evaluation.holdout import Holdout

from ..helpers import auto, bare, logistic_data, wrap

X, y, _ = logistic_data(6000)
DATA, GROUPS = Data(X, read_labels(y)), np.arange(len(y)) % 300


@pytest.mark.parametrize("cv", [4, GroupKFold(3), LeaveOneGroupOut()], ids=str)
def test_no_group_is_on_both_sides_and_small_folds_are_joined(cv):
    splits = list(Holdout(DATA, cv, {"groups": GROUPS}, 0).usable_splits())
    assert 3 <= len(splits) <= 20
    for split in splits:
        assert not set(GROUPS[split.train.rows()]) & set(GROUPS[split.test.rows()])
        assert split.train.n_rows + split.test.n_rows == len(y)


def test_a_splitter_in_time_order_starts_from_its_last_fold():
    first = next(Holdout(DATA, TimeSeriesSplit(5), {}, 0).usable_splits())
    assert first.test.rows().tolist() == list(range(5000, 6000))


def test_the_type_of_the_group_ids_does_not_matter():
    texts = [f"group {each}" for each in GROUPS]
    first, second = (
        next(Holdout(DATA, 5, {"groups": each}, 0).usable_splits()).test.rows()
        for each in (GROUPS, texts)
    )
    assert first.tolist() == second.tolist()


def test_folds_that_are_not_used_take_no_memory():
    X, y, _ = logistic_data(50_000)
    tracemalloc.start()
    wrap(cv=LeaveOneGroupOut()).fit(X, y, groups=np.arange(len(y)) % 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * X.nbytes


@pytest.mark.parametrize(
    "model",
    [wrap(), auto(GaussianNB()), PriorCorrectedClassifier(GaussianNB(), beta=1)],
)
def test_groups_that_cannot_be_used_are_refused(model):
    with pytest.raises(ValueError, match=r"No fold of cv.*calibration=None"):
        model.fit(X, y, groups=np.where(y, 0, GROUPS))
    with pytest.raises(ValueError, match="groups has missing values"):
        model.fit(X, y, groups=[None, *GROUPS[1:].astype(str)])
    assert bare().fit(X, y, groups=np.where(y, 0, GROUPS)).beta_ < 1


def test_trials_follow_cv():
    X, y, _ = logistic_data(100_000, intercept=-5.5)
    X[80_000:] *= -1  # the last period contradicts the others
    d2 = [
        auto(GaussianNB(), cv=cv).fit(X, y).trials_["held_out_d2"][0]
        for cv in (5, TimeSeriesSplit(4))
    ]
    assert d2[0] > 0 > d2[1]


def test_the_latest_split_holds_out_the_last_rows_of_each_class_or_follows_groups():
    test = Holdout(DATA, 5, {}, 0).latest_split().test.rows()
    for code in (0, 1):
        rows = np.flatnonzero(y == code)
        assert test[y[test] == code].tolist() == rows[-(len(rows) // 5) :].tolist()
    train, test = Holdout(DATA, 5, {"groups": GROUPS}, 0).latest_split()
    assert not set(GROUPS[train.rows()]) & set(GROUPS[test.rows()])
