"""The wrapped estimator together with the arguments of its `fit`, inspected once."""

from dataclasses import dataclass, replace

from sklearn.pipeline import Pipeline

from .._data.compat import copy_settings
from .._data.data import Data
from .._data.numbers import check_weights
from .._data.rows import as_indexable, take_rows
from .._data.types import Arguments, Estimator, Floats, Ints
from .adapter import Adapter
from .adapters import adapter_for
from .arguments import get_argument, key_for, per_row_keys
from .traits import fit_arguments, fresh_copy
from .validation import Validation, find_validation
from .walk import argument_path, final_step


@dataclass(frozen=True)
class Base:
    """An unfitted private copy of the estimator, and what it will be given."""

    estimator: Estimator
    params: Arguments
    per_row: list[str]  # the keys of `params` that are cut with the rows
    validation: Validation | None

    @property
    def adapter(self) -> Adapter:
        return adapter_for(final_step(self.estimator))

    @property
    def takes_offsets(self) -> bool:
        """Whether it can train with offsets. A search would score without them."""
        *wrappers, final = (link.part for link in argument_path(self.estimator))
        return (
            all(type(wrapper) is Pipeline for wrapper in wrappers)
            and self.adapter.takes_offsets()
            and self.adapter.offset_argument in fit_arguments(final)
        )

    @property
    def fits_transformers_twice(self) -> bool:
        """Whether training needs their output before the Pipeline has fitted them."""
        resumes = self.argument(self.adapter.resume_argument) is not None
        return resumes or (
            self.validation is not None and self.validation.needs_transform
        )

    def argument(self, name: str | None) -> object:
        """Return the value that the classifier will get for this argument."""
        return None if name is None else get_argument(self.estimator, self.params, name)

    def params_for(self, rows: Ints | None) -> Arguments:
        """Return the arguments for a fit on these rows; None stands for all."""
        if rows is None:
            return dict(self.params)
        return self.params | {k: take_rows(self.params[k], rows) for k in self.per_row}

    def as_draft(self) -> "Base | None":
        """Return a quicker base that errs much as this one does, if there is any."""
        settings = self.adapter.draft()
        if not settings:
            return None
        estimator = fresh_copy(self.estimator)
        final_step(estimator).set_params(**settings)
        return replace(self, estimator=estimator)

    def as_pilot(self, shrink: bool) -> "Base":
        """Return the base as a pilot; with `shrink`, a quick one where there is any."""
        adapter = self.adapter
        small = adapter.small_pilot() if shrink else None
        dropped = [adapter.resume_argument]
        estimator, validation = self.estimator, self.validation
        if small is not None:
            dropped += [*adapter.stopping_arguments, adapter.offset_argument]
            if validation:
                dropped += validation.convention.arguments
            estimator, validation = _with_final(estimator, small), None
        keys = {key_for(self.estimator, name) for name in dropped if name}
        params = {key: value for key, value in self.params.items() if key not in keys}
        per_row = [key for key in self.per_row if key in params]
        return replace(
            self,
            estimator=estimator,
            params=params,
            per_row=per_row,
            validation=validation,
        )


def inspect_base(estimator: Estimator, params: Arguments, data: Data) -> Base:
    """Copy the estimator, and sort out its arguments."""
    estimator = fresh_copy(estimator)
    validation = find_validation(estimator, params, data) if params else None
    names = validation.convention.arguments if validation else []
    whole = {key_for(estimator, name) for name in names}
    params = {k: v if k in whole else as_indexable(v) for k, v in params.items()}
    per_row = [key for key in per_row_keys(params, data.n_rows) if key not in whole]
    adapter_for(final_step(estimator)).prepare(data.n_rows, validation is not None)
    return Base(estimator, params, per_row, validation)


def given_weights(
    estimator: Estimator, params: Arguments, n_rows: int
) -> Floats | None:
    """Return the weights that the classifier, not a transformer, is given."""
    weights = get_argument(estimator, params, "sample_weight")
    return None if weights is None else check_weights(weights, n_rows)


def _with_final(estimator: Estimator, final: Estimator) -> Estimator:
    *wrappers, last = argument_path(estimator)
    copy_settings(last.part, final)
    if not wrappers:
        return final
    name = "__".join(link.name for link in [*wrappers[1:], last])
    return fresh_copy(estimator).set_params(**{name: final})
