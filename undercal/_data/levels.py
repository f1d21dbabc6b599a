"""Number the levels of category columns, in any container."""

from collections.abc import Iterable
from numbers import Integral

import narwhals as nw
import numpy as np
from scipy import sparse

from .rows import column_names, library_of
from .types import Ints, Table


def typed_categories(X: Table) -> list[int]:
    """Return the positions of the columns whose data type is categorical."""
    library = library_of(X)
    if library == "pandas" and X.ndim == 2:
        return [place for place, kind in enumerate(X.dtypes) if kind.name == "category"]
    if not (library and nw.dependencies.is_into_dataframe(X)):
        return []
    kinds = enumerate(nw.from_native(X, eager_only=True).schema.dtypes())
    return [place for place, kind in kinds if kind in (nw.Categorical, nw.Enum)]


def positions_of(X: Table, columns: Iterable[object]) -> list[int]:
    """Return the positions of columns that are given by name or by position.

    Any that X lacks is left out, for the estimator to complain of.
    """
    names = column_names(X) if library_of(X) else []
    width = np.shape(X)[-1] if hasattr(X, "shape") else len(X[0])
    found = (
        names.index(each) if isinstance(each, str) and each in names else each
        for each in columns
    )
    return [int(each) for each in found if isinstance(each, Integral) and each < width]


def count_levels(X: Table, position: int) -> int:
    """Return the number of levels that occur in a column."""
    return int(np.count_nonzero(np.bincount(_any_codes(X, position))))


def level_codes(X: Table, position: int) -> Ints:
    """Number a column's levels from 0, in the order of their first rows.

    A missing value is a level too. The order does not depend on the container.
    """
    codes = _any_codes(X, position)
    first_row = np.full(codes.max() + 1, len(codes))
    first_row[codes[::-1]] = np.arange(len(codes))[::-1]
    order = np.argsort(np.argsort(first_row, kind="stable"))
    return order.astype(np.min_scalar_type(len(order)))[codes]


def with_object_levels(X: Table) -> Table:
    """Return an equal table whose pandas categories are held as Python objects.

    pandas 3 holds text in Arrow arrays, which are slow to read one value at a time.
    """
    if library_of(X) != "pandas":
        return X
    X = X.copy(deep=False)
    for position in typed_categories(X):
        column = X.iloc[:, position].array
        X.isetitem(position, column.rename_categories(column.categories.astype(object)))
    return X


def _any_codes(X: Table, position: int) -> Ints:
    library = library_of(X)
    if library == "pandas":  # narwhals' dense rank takes six times as long here
        column = X.iloc[:, position]
        is_coded = column.dtype.name == "category"
        codes = column.array.codes if is_coded else column.factorize()[0]
        return np.add(codes, 1, dtype=np.intp)  # pandas codes a missing value as -1
    if library:
        column = nw.from_native(X, eager_only=True)[:, position]
        if column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)
        return column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    if sparse.issparse(X):
        values = X[:, [position]].toarray().ravel()
    elif isinstance(X, np.ndarray):
        values = X[:, position]
    else:
        values = np.array([row[position] for row in X], dtype=object)
    if values.dtype == object:  # texts and numbers cannot be sorted together
        values = values.astype(str)
    return np.unique(values, return_inverse=True)[1]
