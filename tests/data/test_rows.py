import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from ..helpers import Spy, logistic_data, wrap


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_frames_reach_the_base_as_they_are(library, data, options):
    pd, module = pytest.importorskip("pandas"), pytest.importorskip(library)
    y = data[1]
    original = pd.DataFrame(
        {
            "row": np.arange(len(y)),
            "gaps": np.where(np.arange(len(y)) % 3, 1.0, np.nan),
            "kind": pd.Categorical(np.where(y, "a", "b")),
            "when": pd.date_range("2020", periods=len(y)),
        },
        index=np.arange(len(y))[::-1] // 2,
    )
    X = {
        "pandas": lambda: original.copy(),
        "polars": lambda: module.from_pandas(original),
        "pyarrow": lambda: module.Table.from_pandas(original, preserve_index=False),
    }[library]()
    model = wrap(Spy(), **options).fit(X, y)

    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert type(member.X_) is type(X)
        assert_array_equal(np.asarray(member.X_["row"]), rows)
        if library == "pandas":
            pd.testing.assert_frame_equal(member.X_, original.iloc[rows])
        else:
            assert member.X_.schema == X.schema
    assert model.feature_names_in_.tolist() == list(original)
    assert model.n_features_in_ == 4


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_sparse_stays_sparse(container, format):
    X, y, _ = logistic_data(500)
    table = container(X).asformat(format)
    model = wrap(Spy()).fit(table, y)
    assert_array_equal(model.estimator_.X_.toarray(), X[model.sample_indices_])
    assert table.format == format


def test_a_list_of_texts(options):
    y = (np.arange(600) % 20 == 0).astype(int)
    texts = [
        f"win money {i % 7}" if spam else f"lunch {i % 9}" for i, spam in enumerate(y)
    ]
    base = make_pipeline(CountVectorizer(), LogisticRegression())
    model = wrap(base, **options).fit(texts, y)
    spam, ham = model.predict_proba(["win money", "lunch"])[:, 1]
    assert spam > 0.05 > ham
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("sampler", ["uniform", "guided"])
def test_a_precomputed_kernel_equals_the_linear_kernel(sampler):
    X, y, _ = logistic_data(600, intercept=-3)
    options = {"calibration": "sigmoid", "cv": 3, "sampler": sampler}
    linear = wrap(SVC(kernel="linear", tol=1e-8), **options)
    kernel = wrap(SVC(kernel="precomputed", tol=1e-8), **options)
    assert_allclose(
        cross_val_predict(kernel, X @ X.T, y, cv=2, method="predict_proba"),
        cross_val_predict(linear, X, y, cv=2, method="predict_proba"),
        atol=1e-4,
    )
    with pytest.raises(ValueError, match="square"):
        kernel.fit(X, y)
    assert kernel.fit(X @ X.T, y).n_features_in_ == 600
    with pytest.raises(ValueError, match="one column for every row"):
        kernel.predict(np.zeros((2, 601)))


def test_precomputed_distances_without_calibration():
    X, y, _ = logistic_data(600, intercept=-3)
    distances = pairwise_distances(X)
    model = wrap(KNeighborsClassifier(25, metric="precomputed"), n_estimators=2)
    expected = wrap(KNeighborsClassifier(25), n_estimators=2).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(distances, y).predict_proba(distances), expected)


@pytest.mark.parametrize("order", ["C", "F"])
def test_memory_is_the_sample_plus_16_bytes_a_row(order):
    n_rows = 500_000
    X, y = np.zeros((n_rows, 10), order=order), (np.arange(n_rows) % 100 == 0) * 1
    tracemalloc.start()
    model = wrap(DummyClassifier()).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= X[model.sample_indices_].nbytes + 16 * n_rows
