import pickle

import joblib
import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from undercal._training import trainer

from ..helpers import Spy, bare, wrap


def forest_proba(data, **options):
    # The forest has no seed of its own.
    model = wrap(RandomForestClassifier(5), self_check=False, **options)
    return model.fit(*data).predict_proba(data[0])


@pytest.mark.slow
def test_any_n_jobs_gives_the_same_result(options, data):
    assert_array_equal(
        forest_proba(data, **options, n_jobs=2), forest_proba(data, **options)
    )


@pytest.mark.slow
def test_any_n_jobs_gives_the_same_result_with_a_sampler(data):
    options = {"sampler": SMOTE(), "calibration": "sigmoid"}
    assert_array_equal(
        forest_proba(data, **options, n_jobs=2), forest_proba(data, **options)
    )


@pytest.mark.slow
def test_joblibs_dask_back_end(dask_client, data):
    options = {
        "sampler": "guided",
        "calibration": "sigmoid",
        "cv": 2,
        "n_estimators": 2,
    }
    with (
        joblib.parallel_config(backend="dask", client=dask_client),
        pytest.importorskip("distributed").get_task_stream(dask_client) as tasks,
    ):
        remote = forest_proba(data, **options, n_jobs=2)
    assert len(tasks.data) >= 4
    assert_array_equal(remote, forest_proba(data, **options))


def test_a_seed_of_the_base_is_kept(data):
    model = wrap(LogisticRegression(random_state=7)).fit(*data)
    assert model.estimator_.random_state == 7


def test_workers_get_only_their_rows(monkeypatch):
    sizes, fit_one = [], trainer.run_job

    def measuring(*arguments):
        sizes.append(len(pickle.dumps(arguments)))
        return fit_one(*arguments)

    monkeypatch.setattr(trainer, "run_job", measuring)
    X, y = np.zeros((100_000, 5)), np.arange(100_000) % 1000 == 0
    bare(Spy(), n_estimators=2).fit(X, y, np.ones(len(y)))
    assert len(sizes) == 2
    assert max(sizes) < 2 * X[:200].nbytes


def test_verbose_reports_each_fit_and_is_silent_otherwise(data, capsys):
    model = wrap(sampler="guided", calibration="sigmoid", cv=2).fit(*data)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(*data)
    printed = capsys.readouterr().out
    for step in ("pilot 1/1", "scoring", "member 1/2", "member 2/2", "calibrating"):
        assert step in printed


try:
    from sklearn.callback import FitCallback
except ImportError:  # scikit-learn < 1.9
    FitCallback = object


class Recorder(FitCallback):
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"<{context.task_name}>")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"</{context.task_name}>")
        self.fitted = fitted_estimator


def test_callbacks_see_every_fit(data):
    pytest.importorskip("sklearn.callback")
    recorder = Recorder()
    model = bare(sampler="guided", n_estimators=2).set_callbacks(recorder).fit(*data)
    assert " ".join(recorder.events) == (
        "setup <fit> <pilots> <pilot> </pilot> </pilots> "
        "<members> <member> </member> <member> </member> </members> </fit> teardown"
    )
    assert_array_equal(recorder.fitted.predict(data[0]), model.predict(data[0]))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_progress_bar_reaches_the_end(n_jobs, data, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    callback = pytest.importorskip("sklearn.callback")
    pytest.importorskip("rich")
    model = wrap(n_estimators=2, n_jobs=n_jobs)
    model.set_callbacks(callback.ProgressBar()).fit(*data)
    assert "100%" in capsys.readouterr().out
