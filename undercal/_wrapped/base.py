"""The base: the wrapped estimator, together with the arguments of its `fit`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from sklearn.pipeline import Pipeline

from .._compat import copy_settings, remove_callbacks
from .._data.data import Data
from .._data.numbers import check_weights
from .._data.rows import as_indexable, take_rows
from .._data.types import Arguments, Estimator, Floats, Ints
from . import policy
from .adapter import Adapter, adapter_for
from .arguments import (
    can_set_argument,
    get_argument,
    key_for,
    per_row_keys,
    takes_weights,
)
from .calls import as_logs
from .continuation import unwrap_earlier_model
from .rebalancing import neutral_settings
from .traits import accept_new_levels, fit_arguments, fresh_copy
from .transformers import apply_transformers, inner_arguments, shell_of
from .validation import Validation, final_arguments, find_validation
from .walk import (
    all_parts,
    argument_path,
    final_step,
    is_search,
    scoring_parts,
    transformed_inputs,
    transformers_of,
)


@dataclass(frozen=True)
class Base:
    """An unfitted private copy of the estimator, and what it will be given."""

    estimator: Estimator
    params: Arguments
    per_row: list[str]  # the keys of `params` that are cut with the rows
    validation: Validation | None
    method: str = "fit"  # or "partial_fit"
    earlier_beta: Floats | None = None  # see `unwrap_earlier_model`

    @cached_property
    def adapter(self) -> Adapter:
        """The adapter for the final step's library."""
        return adapter_for(final_step(self.estimator))

    @cached_property
    def is_adjustable(self) -> bool:
        """Whether the final step is bare or in Pipelines, and so can be edited."""
        wrappers = argument_path(self.estimator)[:-1]
        return all(type(link.part) is Pipeline for link in wrappers)

    @cached_property
    def takes_offsets(self) -> bool:
        """Whether it can train with offsets. Inside a search it cannot."""
        adapter, earlier = self.adapter, self.earlier_model
        return (
            self.is_adjustable
            and adapter.takes_offsets()
            and adapter.offset_argument in fit_arguments(adapter.estimator)
            and (earlier is None or adapter.can_prepend(earlier, self.final_arguments))
        )

    @property
    def final_arguments(self) -> Arguments:
        """The arguments that the final step gets, by its own names for them."""
        return final_arguments(self.estimator, self.params) if self.params else {}

    @property
    def validation_names(self) -> list[str]:
        """The final step's names for the arguments that describe validation sets."""
        return self.validation.convention.arguments if self.validation else []

    def is_shifted_after_training(self, n_classes: int) -> bool:
        """Tell whether a constant keep rate is best undone by moving its intercept."""
        return (
            self.method == "fit"
            and self.adapter.is_shifted_after_training(n_classes)
            and self.is_adjustable
        )

    @property
    def earlier_model(self) -> object:
        """The model that boosting is to continue from, if one was given."""
        return self.argument(self.adapter.resume_argument)

    @property
    def offsets(self) -> Floats | None:
        """The (n, k) log-odds that the user has given each row to start from."""
        given = self.argument(self.adapter.offset_argument)
        return None if given is None else as_logs(given)

    @property
    def fits_transformers_twice(self) -> bool:
        """Whether training needs their output before the Pipeline has fitted them."""
        return self.earlier_model is not None or (
            self.validation is not None and self.validation.needs_transform
        )

    @property
    def can_correct_in_training(self) -> bool:
        """Whether offsets or weights can reach the final step."""
        takes_either = self.takes_offsets or takes_weights(self.estimator)
        return takes_either and can_set_argument(self.estimator)

    def argument(self, name: str | None) -> object:
        """Return the value that the final step will get for this argument."""
        return None if name is None else get_argument(self.estimator, self.params, name)

    def params_for(self, rows: Ints | None) -> Arguments:
        """Return the arguments for a fit on these rows. None means all rows."""
        if rows is None:
            return dict(self.params)
        return self.params | {k: take_rows(self.params[k], rows) for k in self.per_row}

    def take(self, rows: Ints) -> "Base":
        """Return the base for a table that holds only these rows."""
        return replace(self, params=self.params_for(rows))

    def behind(self, steps: list[Estimator]) -> "Base":
        """Return the classifier alone, given the Pipelines' fitted transformers."""
        path, validation = shell_of(self.estimator), self.validation
        # A Pipeline transforms the arguments that its transform_input lists.
        listed = transformed_inputs(path) & self.params.keys()
        listed -= {key_for(self.estimator, name) for name in self.validation_names}
        params = dict(self.params)
        for key in listed:
            params[key] = apply_transformers(steps, params[key])
        if validation:
            sets = [
                replace(each, X=as_indexable(apply_transformers(steps, each.X)))
                for each in validation.sets
            ]
            needs_more = bool(transformers_of(path[-1].part))
            validation = replace(validation, sets=sets, needs_transform=needs_more)
        per_row = inner_arguments(path, {key: params[key] for key in self.per_row})
        return replace(
            self,
            estimator=path[-1].part,
            params=inner_arguments(path, params),
            per_row=[*per_row],
            validation=validation,
        )

    def with_settings(self, settings: Arguments) -> "Base":
        """Return a copy whose final step has these parameters."""
        estimator = fresh_copy(self.estimator)
        if settings:
            final_step(estimator).set_params(**settings)
        return replace(self, estimator=estimator)

    def without(self, names: Iterable[str | None]) -> "Base":
        """Return a copy whose final step does not get these arguments."""
        keys = {key_for(self.estimator, name) for name in names if name}
        params = {key: value for key, value in self.params.items() if key not in keys}
        per_row = [key for key in self.per_row if key in params]
        return replace(self, params=params, per_row=per_row)

    def without_validation(self) -> "Base":
        """Return a copy that is trained without validation sets."""
        return replace(self.without(self.validation_names), validation=None)

    def with_validation_as_given(self) -> "Base":
        """Return a copy whose validation sets keep their own class shares."""
        if self.validation is None:
            return self
        sets = [replace(each, has_own_weights=True) for each in self.validation.sets]
        return replace(self, validation=replace(self.validation, sets=sets))

    def scaled_to(self, share: float, smallest: int) -> "Base":
        """Return a copy whose limits on rows suit a sample with this share of them.

        A leaf of 100 rows of the table has far fewer in a sample, so the same limit
        would forbid splits that a fit on all rows makes.
        """
        return self._edit(
            lambda part: adapter_for(part).scaled_settings(share, smallest)
        )

    def with_room_to_split(self, n_rows: int, share: float) -> "Base":
        """Scale down only the limits that would leave so many rows without a split."""
        return self._edit(
            lambda part: adapter_for(part).settings_to_split(n_rows, share)
        )

    def without_class_weights(self) -> "Base":
        """Return a copy that weights no class, since a sample does that job."""
        estimator = fresh_copy(self.estimator)
        for _, part in scoring_parts(estimator):
            if settings := neutral_settings(part):
                part.set_params(**settings)
        return replace(self, estimator=estimator)

    def pinned_to(self, counts: Ints) -> "Base":
        """Return a copy whose defaults are those for classes with so many rows.

        Trials, proxy models and the final fit are then all the learner of all rows.
        """
        estimator = fresh_copy(self.estimator)
        parts, final = list(all_parts(estimator)), final_step(estimator)
        is_searched = any(map(is_search, parts))
        for part in parts:
            given = self.final_arguments if part is final else {}
            settings = adapter_for(part).pinned_settings(counts, given)
            # A search may change the rounds, which CatBoost's defaults follow.
            if settings and not (is_searched and "learning_rate" in settings):
                part.set_params(**settings)
        return replace(self, estimator=estimator)

    def _edit(self, settings_for: Callable[[Estimator], Arguments]) -> "Base":
        """Return a copy in which each part has its new settings, if any part has."""
        changes = [settings_for(part) for part in all_parts(self.estimator)]
        if not any(changes):
            return self
        estimator = fresh_copy(self.estimator)
        for part, settings in zip(list(all_parts(estimator)), changes, strict=True):
            if settings:
                part.set_params(**settings)
        return replace(self, estimator=estimator)

    def needs_all_rows(self) -> list[str]:
        """Name the settings, at any depth, whose effect no sample can imitate."""
        parts = all_parts(self.estimator)
        return [name for part in parts for name in adapter_for(part).needs_all_rows()]

    @property
    def is_overconfident(self) -> bool:
        """Whether its settings show that it will need a calibration."""
        return policy.is_overconfident(self.adapter, self.validation is not None)

    @property
    def has_schedule(self) -> bool:
        """Whether a callback changes its settings from round to round."""
        return bool(self.adapter.schedule_callbacks(self.final_arguments))

    def as_trial(self) -> "Base":
        """Return a copy whose fits the user's callbacks and logs do not notice."""
        settings, arguments = self.adapter.for_trials(self.final_arguments)
        trial = self.with_settings(settings).without(arguments)
        for part in all_parts(trial.estimator):
            remove_callbacks(part)
        accept_new_levels(trial.estimator)  # a fold may lack some of the table's
        for name, value in arguments.items():
            key = key_for(self.estimator, name)
            if key and value is not None:
                trial.params[key] = value
        return trial

    def as_pilot(self, shrink: bool) -> "Base":
        """Return the base as a pilot. With `shrink` it is a small version, if any."""
        adapter = self.adapter
        pilot = self.without([adapter.resume_argument])
        small = policy.small_pilot(adapter) if shrink else None
        if small is None:
            return pilot
        pilot = pilot.without([*adapter.stopping_arguments, adapter.offset_argument])
        estimator = with_final_step(self.estimator, small)
        return replace(pilot.without_validation(), estimator=estimator)


def inspect_base(estimator: Estimator, params: Arguments, data: Data) -> Base:
    """Copy the estimator, and sort its arguments into per-row ones and others."""
    estimator, per_row, validation, beta = fresh_copy(estimator), [], None, None
    if params:
        params, beta = unwrap_earlier_model(estimator, params)
        validation = find_validation(estimator, params, data)
        names = validation.convention.arguments if validation else []
        uncut = {key_for(estimator, name) for name in names}
        params = {k: v if k in uncut else as_indexable(v) for k, v in params.items()}
        per_row = [key for key in per_row_keys(params, data.n_rows) if key not in uncut]
    base = Base(estimator, params, per_row, validation, earlier_beta=beta)
    settings = base.adapter.automatic_settings(data.n_rows, validation is not None)
    settings |= base.adapter.label_settings(data.labels.classes)
    return base.with_settings(settings) if settings else base


def inspect_batch(estimator: Estimator, params: Arguments, data: Data) -> Base:
    """Sort the arguments of `partial_fit`, which trains the estimator itself."""
    params = {key: as_indexable(value) for key, value in params.items()}
    per_row = per_row_keys(params, data.n_rows)
    return Base(estimator, params, per_row, None, "partial_fit")


def given_weights(
    estimator: Estimator, params: Arguments, n_rows: int
) -> Floats | None:
    """Return the weights that the final step gets. A transformer's do not count."""
    weights = get_argument(estimator, params, "sample_weight")
    return None if weights is None else check_weights(weights, n_rows)


def with_final_step(estimator: Estimator, final: Estimator) -> Estimator:
    """Return an unfitted copy of the estimator that ends in another classifier."""
    *wrappers, last = argument_path(estimator)
    copy_settings(last.part, final)
    if not wrappers:
        return final
    name = "__".join(link.name for link in [*wrappers[1:], last])
    return fresh_copy(estimator).set_params(**{name: final})
