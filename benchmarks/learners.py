"""The learners that are raced, and the rivals that a user might put around them."""

import warnings

import numpy as np
from catboost import CatBoostClassifier
from imblearn import pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from references import cached
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier


def untuned():
    """Return learners at their default settings, on one thread."""
    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return {
        "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
        "XGBoost": XGBClassifier(n_jobs=1),
        "CatBoost": CatBoostClassifier(**quiet),
        "HistGradientBoosting": HistGradientBoostingClassifier(),
        "random forest": RandomForestClassifier(),
        "extra trees": ExtraTreesClassifier(),
        "single tree": DecisionTreeClassifier(),
        "naive Bayes": make_pipeline(SimpleImputer(), StandardScaler(), GaussianNB()),
        "logistic regression": make_pipeline(
            SimpleImputer(), StandardScaler(), LogisticRegression()
        ),
    }


def seeded(learner):
    """Return a copy that gives the same model in every fit."""
    is_pipeline = isinstance(learner, Pipeline)
    return clone(learner) if is_pipeline else clone(learner).set_params(random_state=0)


def regularised(**settings):
    """Return a LightGBM with the settings that rare events call for."""
    fixed = {"learning_rate": 0.05, "min_child_samples": 100, "reg_lambda": 10}
    return LGBMClassifier(n_jobs=1, verbose=-1, random_state=0, **fixed | settings)


def tuned(train):
    """Return that LightGBM with the leaves and rounds that are best on all rows."""
    return regularised(**cached(f"{train.name} tuned", train.y, _tune, train))


def _tune(task):
    """Double the leaves for as long as that lowers the validation loss."""
    (train, valid), best = task.split(share=0.2), (np.inf, {})
    for leaves in (4, 8, 16, 32, 64, 128):
        model = regularised(
            num_leaves=leaves, n_estimators=2000, early_stopping_round=30
        )
        with warnings.catch_warnings():  # LightGBM 4.6 lacks what replaces eval_set
            warnings.filterwarnings("ignore", ".*'eval_set' is deprecated")
            model.fit(train.X, train.y, eval_set=[(valid.X, valid.y)])
        loss = model.best_score_["valid_0"]["binary_logloss"]
        if loss > best[0]:
            break
        best = loss, {"num_leaves": leaves, "n_estimators": model.best_iteration_}
    return best[1]


def solved():
    """Return a logistic regression that converges on all rows; the default does not."""
    return LogisticRegression(max_iter=1000, tol=1e-6)


def one_hot(X):
    encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=50)
    scaler = QuantileTransformer(n_quantiles=100, random_state=0)
    kinds, numbers = (list(X.select_dtypes(each)) for each in ("category", "number"))
    columns = make_column_transformer((encoder, kinds), (scaler, numbers))
    return make_pipeline(columns, solved())


def tf_idf():
    words = make_column_transformer((TfidfVectorizer(min_df=5), "text"))
    return make_pipeline(words, solved())


class WeightedSample(ClassifierMixin, BaseEstimator):
    """A rival: `ratio` random majority rows for each event, weighted by 1 / beta."""

    def __init__(self, estimator, ratio=20, seed=0):
        self.estimator, self.ratio, self.seed = estimator, ratio, seed

    def fit(self, X, y):
        rows, weights = weighted_sample(y, self.ratio, self.seed)
        model = self.estimator_ = clone(self.estimator)
        step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
        model.fit(X.iloc[rows], y[rows], **{f"{step}sample_weight": weights})
        self.classes_, self.sample_indices_ = model.classes_, rows
        return self

    def predict_proba(self, X):
        return self.estimator_.predict_proba(X)


def weighted_sample(y, ratio, seed):
    """Return the rows of a uniform sample, and their weights."""
    is_event = y != np.bincount(y).argmax()
    events, others = np.flatnonzero(is_event), np.flatnonzero(~is_event)
    size = min(ratio * len(events), len(others))
    kept = np.random.default_rng(seed).choice(others, size, replace=False)
    rows = np.sort(np.r_[events, kept])
    return rows, np.where(is_event[rows], 1, len(others) / size)


def isotonic_rival(base):
    """Return imbalanced-learn's sampler at 1:10, inside an isotonic calibration."""
    sampler = RandomUnderSampler(sampling_strategy=_ten_for_each_event, random_state=0)
    steps = base if isinstance(base, Pipeline) else [base]
    # The default folds are blocks of rows, which fail on a table in time order.
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    model = pipeline.make_pipeline(sampler, *steps)
    return CalibratedClassifierCV(model, method="isotonic", cv=folds)


def _ten_for_each_event(y):
    counts = np.bincount(y)
    return dict(enumerate(np.minimum(counts, 10 * counts.min())))
