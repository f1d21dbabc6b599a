import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from undercal._data.labels import read_labels
from undercal._data.table import Data
from undercal._model.predict import pilot_beta
from undercal._model.records import make_member
from undercal._numerics.draws import tempered_power
from undercal._training.guided import GuidedSampler
from undercal._training.progress import Progress

from ..helpers import Echo, Spy, excess_loss, formula, logistic_data, three_class_data

X, y, truth = logistic_data(100_000, intercept=-5.8)  # the pool is not every row
X_new, _, truth_new = logistic_data(20_000, intercept=-5.8, seed=1)


def guided(estimator=None, **options):
    return formula(
        estimator, **{"sampler": "guided", "sampling_strategy": 0.25, **options}
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 120, 219])
@pytest.mark.parametrize("weighted", [False, True])
def test_rows_are_kept_at_the_rate_that_the_correction_uses(size, weighted):
    rng = np.random.default_rng(0)
    y, difficulty = np.repeat([0, 1], [220, 20]), rng.beta(0.5, 3, (240, 1))
    weights = np.where(np.arange(240) % 50 == 30, 100.0, 1) if weighted else None
    data = Data(difficulty, read_labels(y), weights)
    pilot = make_member(
        Echo().fit(difficulty, y), data.labels.classes, np.ones(2), None, 0
    )
    kept, rates = np.zeros((2, 240))
    for _ in range(300):  # the pilot learns from other rows each time
        sampler = GuidedSampler(data, lambda samples: [pilot], True, Progress())
        for sample in sampler(data.whole, np.array([size, 20]), 5, rng):
            assert len(np.unique(sample.rows)) == size + 20
            kept[sample.rows] += sample.weights(None) / 1500
        rates += pilot_beta(sample.guide, sample.beta, difficulty)[:, 0] / 300
    assert_allclose(kept[:220], rates[:220], atol=0.12 if weighted else 0.05)
    assert kept[:220].mean() == pytest.approx(rates[:220].mean(), rel=0.05, abs=0.002)
    assert rates.max() <= 1 + 1e-9


def test_keeps_every_rare_row_the_requested_size_and_harder_rows():
    model = guided(n_estimators=2).fit(X, y)
    for rows in model.estimators_samples_:
        assert np.all(np.diff(rows) > 0)
        assert np.bincount(y[rows]).tolist() == [4 * y.sum(), y.sum()]
        assert truth[rows][y[rows] == 0].mean() > 2 * truth[y == 0].mean()
    assert model.beta_ == 4 * y.sum() / (1 - y).sum()


@pytest.mark.slow
@pytest.mark.parametrize(
    "pilot",
    [
        DummyClassifier(),
        DummyClassifier(strategy="stratified"),
        DummyClassifier(strategy="constant", constant=1),
        DummyClassifier(strategy="constant", constant=0),
        DecisionTreeClassifier(),
        KNeighborsClassifier(1),
        LinearSVC(),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "base",
    [LogisticRegression(), HistGradientBoostingClassifier(max_depth=2, max_iter=60)],
    ids=["logistic", "booster"],
)
def test_useless_and_overfitted_pilots_leave_probabilities_valid(base, pilot):
    proba = guided(base, pilot=pilot).fit(X, y).predict_proba(X_new)
    assert proba[:, 1].mean() == pytest.approx(truth_new.mean(), rel=0.1)
    assert excess_loss(proba, truth_new) < 0.035


def test_the_pilot_scores_only_a_pool_of_rows():
    scored = []

    class Counting(Spy):
        def predict_proba(self, X):
            scored.append(len(X))
            return super().predict_proba(X)

    guided(pilot=Counting(), calibration=None, self_check=False).fit(X, y)
    assert sum(scored) == 30_000 + y.sum()  # the smallest pool, and the events


def test_a_pilot_gets_weights_only_if_it_takes_them(data):
    weights = np.linspace(1, 2, len(data[1]))
    pilot = guided(pilot=Spy()).fit(*data, weights)._model.predictor.guide.pilot
    assert_allclose(pilot.estimator.weight_, weights[pilot.rows])
    model = guided(pilot=KNeighborsClassifier(25)).fit(*data, weights)
    assert model.predict_proba(data[0])[:, 1].mean() == pytest.approx(0.045, rel=0.2)


@pytest.mark.slow
def test_four_classes_keep_more_skill_than_a_uniform_sample():
    def table(seed):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((60_000, 12))
        truth = softmax(np.c_[np.zeros(len(X)), 2.5 * X[:, :3] - [7.5, 8, 8.5]], axis=1)
        return X, (rng.random((len(X), 1)) > truth.cumsum(axis=1)).sum(axis=1), truth

    X_test, _, truth = table(9)
    losses = np.zeros(2)
    for seed in range(3):
        X, y, _ = table(seed)
        on_all = excess_loss(
            LogisticRegression().fit(X, y).predict_proba(X_test), truth
        )
        size = {"sampling_strategy": {0: 2000}, "self_check": False}
        models = guided(correct_in="fit", **size), formula(**size)
        for index, model in enumerate(models):
            losses[index] += (
                excess_loss(model.fit(X, y).predict_proba(X_test), truth) - on_all
            )
            assert np.sum(y[model.sample_indices_] == 0) == 2000
    assert losses[0] < 0.7 * losses[1]


@pytest.mark.parametrize("correct_in", ["predict", "fit"])
def test_every_downsampled_class_is_guided_and_comes_out_right(correct_in):
    X, y, truth = three_class_data(60_000)
    model = guided(sampling_strategy=0.5, correct_in=correct_in).fit(X, y)
    rows = model.sample_indices_
    assert np.bincount(y[rows]).tolist() == [2 * np.sum(y == 2)] * 2 + [np.sum(y == 2)]
    for code in (0, 1):
        assert truth[rows][y[rows] == code, code].mean() < truth[y == code, code].mean()
    # A linear base cannot learn the bend that the rates put into its log-odds.
    assert (
        excess_loss(model.predict_proba(X), truth)
        < {"fit": 0.004, "predict": 0.012}[correct_in]
    )


def test_the_pilots_own_rows_are_weighed_when_it_is_tempered():
    """The pilot is sound at any class weight, so weights must not change its power."""
    plain, weighted = (
        guided().fit(X, y, weights)._model.predictor.guide.rules[0].power
        for weights in (None, np.where(y, 2.0, 1))
    )
    assert plain == pytest.approx(0.75, abs=0.03)
    assert weighted == pytest.approx(0.75, abs=0.03)


def test_tempering_heeds_the_weights_of_the_pool():
    difficulty = np.repeat([0.1, 0.99], [900, 100])
    assert tempered_power(difficulty, np.ones(1000), 1.0) < 0.5
    assert tempered_power(difficulty, np.repeat([1, 0.01], [900, 100]), 1.0) == 0.75


def test_the_pilots_keep_rate_is_recorded():
    pilot = guided().fit(X, y)._model.predictor.guide.pilot
    assert_allclose(pilot.beta, [y.sum() / (1 - y).sum(), 1])


def test_members_start_apart_and_so_share_few_rows():
    first, second = guided(n_estimators=2).fit(X, y).estimators_samples_
    shared = np.intersect1d(first[y[first] == 0], second[y[second] == 0])
    assert len(shared) < 0.4 * np.sum(y[first] == 0)


def test_no_row_is_scored_by_a_pilot_that_learnt_from_it():
    """Its rate would know its label, and the offset would pass that on."""
    scored, leaked = set(), set()

    class Watchful(LogisticRegression):
        def fit(self, X, y):
            self.seen_ = set(X[:, 0])
            return super().fit(X, y)

        def predict_proba(self, X):
            scored.update(X[:, 0])
            leaked.update(self.seen_.intersection(X[:, 0]))
            return super().predict_proba(X)

    X, y, _ = logistic_data()
    formula(sampler="guided", pilot=Watchful(), correct_in="fit").fit(X, y)
    assert scored >= set(X[y == 1, 0])
    assert not leaked
