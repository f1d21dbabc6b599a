from sklearn.naive_bayes import GaussianNB

from undercal import UndersampledSearchCV

from ..helpers import separable_data


def test_the_search_fits_nothing_again_when_its_held_out_rows_grow(monkeypatch, capsys):
    X, y = separable_data(150_000, 400, 0)[:2]
    sizes, fit, score = [], GaussianNB.fit, GaussianNB.predict_proba
    scored = set()
    monkeypatch.setattr(
        GaussianNB,
        "fit",
        lambda m, X, y: sizes.append((m.var_smoothing, X.sum())) or fit(m, X, y),
    )
    monkeypatch.setattr(
        GaussianNB, "predict_proba", lambda m, X: scored.add(len(X)) or score(m, X)
    )
    space = {"var_smoothing": [1e-9, 0.1, 1]}
    UndersampledSearchCV(GaussianNB(), space, cv=3, refit=False, random_state=0).fit(
        X, y
    )
    assert max(scored) > 3 * min(scored)
    assert len(sizes) == len(set(sizes))
