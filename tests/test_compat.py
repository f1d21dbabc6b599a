"""A private name that scikit-learn renames fails only the feature that needs it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import RandomizedSearchCV, _validation
from sklearn.naive_bayes import GaussianNB

import undercal
from undercal import AutoUndersampledClassifier, UndersampledSearchCV
from undercal.export import to_plain

from .helpers import wrap

PARENT = RandomizedSearchCV.__base__


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (_validation, "_score"),
        (_validation, "_insert_error_scores"),
        (_validation, "_warn_or_raise_about_fit_failures"),
        (PARENT, "_get_scorers"),
        (PARENT, "_format_results"),
        (PARENT, "_select_best_index"),
    ],
)
def test_only_the_search_fails_without_its_names(owner, name, data, monkeypatch):
    monkeypatch.delattr(owner, name)
    with pytest.raises(RuntimeError, match=f"UndersampledSearchCV.* {name},.*Upgrade"):
        UndersampledSearchCV(GaussianNB(), {}, cv=2).fit(*data)
    for model in (wrap(), AutoUndersampledClassifier()):
        assert model.fit(*data).predict_proba(data[0])[:, 1].mean() < 0.1


def test_only_the_export_fails_without_the_names_of_hist_boosting(data):
    model = wrap(HistGradientBoostingClassifier(max_iter=3), self_check=False).fit(
        *data
    )
    del model.estimator_._baseline_prediction
    with pytest.raises(RuntimeError, match=r"HistGradientBoosting needs.*_baseline"):
        to_plain(model)


@pytest.mark.slow
def test_importing_needs_no_private_name():
    script = """
import sklearn.model_selection as selection, sklearn.utils as utils
import sklearn.calibration, sklearn.compose, sklearn.ensemble, sklearn.feature_selection
import sklearn.frozen, sklearn.neural_network, sklearn.dummy
del selection._search.BaseSearchCV, selection._validation._score, utils._safe_indexing
import undercal
undercal.UndersampledCalibratedClassifier().fit([[0], [1], [2]], [0, 0, 1])
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_module_imports_a_private_name():
    private = re.compile(r"^\s*from sklearn[\w.]*(\._\w+| import .*\b_\w+)", re.M)
    files = Path(undercal.__file__).parent.rglob("*.py")
    assert [
        path.name for path in files if private.search(path.read_text("utf-8"))
    ] == []
