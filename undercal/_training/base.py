"""The base: the wrapped estimator, together with the arguments of its `fit`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.pipeline import Pipeline

from .._compat import remove_callbacks
from .._data import Arguments, Estimator, Ints
from .._data.containers import as_indexable, take_rows
from .._data.labels import Labels, event_class
from .._data.numbers import check_weights
from .._data.table import Data
from .._wrapped.adapter import Adapter, adapter_for
from .._wrapped.arguments import (
    can_set_argument,
    get_argument,
    key_for,
    per_row_keys,
    takes_weights,
)
from .._wrapped.calls import as_logs
from .._wrapped.clones import fresh_copy
from .._wrapped.rebalancing import class_weights, neutral_settings
from .._wrapped.traits import accept_new_levels, fit_arguments, nested_parts
from .._wrapped.transformers import (
    apply_transformers,
    inner_arguments,
    removable_wrappers,
)
from .._wrapped.wrappers import (
    all_parts,
    argument_path,
    final_step,
    is_sampler,
    is_search,
    scoring_parts,
    transformed_inputs,
    transformers_of,
    unfrozen_parts,
)
from .continuation import unwrap_earlier_model
from .validation import Validation, final_arguments, find_validation

# A booster with this learning rate and more leaves soon memorises a few events.
_LARGE_RATE, _LARGE_RATE_UNPENALISED, _FEW_LEAVES = 0.25, 0.1, 16
_LARGEST_STEP = 2  # in log-odds; a default booster takes it at a ratio of 1:20
_LONG_SCHEDULE = 50  # rounds times rate; CatBoost's default has 90 on 150,000 rows


@dataclass(frozen=True)
class EstimatorSpec:
    """An unfitted private copy of the estimator, and what it will be given."""

    estimator: Estimator
    params: Arguments
    per_row: list[str]  # the keys of `params` that are cut with the rows
    validation: Validation | None = None
    method: str = "fit"  # or "partial_fit"
    continues_undercal: bool = False  # the earlier model is on the population's scale
    stops_early: bool = False  # the user has set a booster to choose its own rounds
    was_seen_to_overfit: bool = False  # whatever its settings show

    @cached_property
    def adapter(self) -> Adapter:
        """The adapter for the final step's library."""
        return adapter_for(final_step(self.estimator))

    @cached_property
    def is_bare_or_in_pipelines(self) -> bool:
        """Whether the final step is bare or in Pipelines, and so can be edited."""
        wrappers = argument_path(self.estimator)[:-1]
        return all(type(link.part) is Pipeline for link in wrappers)

    @cached_property
    def takes_offsets(self) -> bool:
        """Whether it can train with offsets. Inside a search it cannot."""
        return (
            self.is_bare_or_in_pipelines
            and self.adapter.takes_offsets()
            and self.adapter.offset_argument in fit_arguments(self.adapter.estimator)
            and self.earlier_model is None
        )

    @property
    def earlier_model(self) -> object:
        """The model that boosting is to continue from, if one was given."""
        return get_argument(self.estimator, self.params, self.adapter.resume_argument)

    @property
    def can_move_earlier_model(self) -> bool:
        """Whether there is one, and a constant can be added to its scores."""
        has_one = self.earlier_model is not None
        return has_one and self.is_bare_or_in_pipelines and self.adapter.is_logistic()

    @cached_property
    def has_samplers(self) -> bool:
        """Whether a sampler of imbalanced-learn is among its steps."""
        return any(is_sampler(part) for part in [*all_parts(self.estimator)][1:])

    @cached_property
    def has_reachable_trees(self) -> bool:
        """Whether only transformers stand between X and the final step's trees."""
        return removable_wrappers(self.estimator)[-1].part is self.adapter.estimator

    @cached_property
    def can_score_first_rounds(self) -> bool:
        """Whether it is a booster whose first rounds are those of a shorter fit."""
        adapter = self.adapter
        return (
            adapter.schedule() is not None
            and adapter.has_first_rounds()
            and adapter.is_logistic()
            and self.has_reachable_trees
            and not (
                self.stops_early or adapter.schedule_callbacks(self.final_arguments)
            )
            and self.earlier_model is None
        )

    @property
    def has_rounds_to_choose(self) -> bool:
        """Whether it is a booster that overfits, and whose rounds folds can choose."""
        overfits = self.is_overconfident or self.was_seen_to_overfit
        return overfits and self.can_score_first_rounds

    @property
    def final_arguments(self) -> Arguments:
        """The arguments that the final step gets, by its own names for them."""
        return final_arguments(self.estimator, self.params) if self.params else {}

    @property
    def takes_weights(self) -> bool:
        """Whether weights of ours can reach the final step."""
        return takes_weights(self.estimator) and can_set_argument(self.estimator)

    @property
    def runs_transformers(self) -> bool:
        """Whether a job needs their output before the Pipeline has fitted them."""
        is_raw = self.validation is not None and self.validation.needs_transform
        return is_raw or self.can_move_earlier_model

    @property
    def is_overconfident(self) -> bool:
        """Whether the settings of its trees show that they will memorise a few events.

        Forests do, and so do boosters with many leaves and large steps or very many.
        Without a penalty, large steps overshoot even in small trees.
        """
        adapter, schedule = self.adapter, self.adapter.schedule()
        if schedule is None:
            return adapter.family == "forest"
        if adapter.count_leaves() <= _FEW_LEAVES:
            return adapter.has_unbounded_steps and schedule.rate >= _LARGE_RATE
        large = _LARGE_RATE if adapter.has_leaf_penalty() else _LARGE_RATE_UNPENALISED
        is_long = schedule.length >= _LONG_SCHEDULE and not self.stops_early
        return schedule.rate >= large or is_long

    @property
    def largest_safe_ratio(self) -> float:
        """The majority rows for each event beyond which a booster may diverge.

        Without a penalty, a leaf of events takes a step of about the learning rate
        times that ratio.
        """
        schedule = self.adapter.has_unbounded_steps and self.adapter.schedule()
        return _LARGEST_STEP / schedule.rate if schedule else np.inf

    def is_shifted_after_training(self, n_classes: int) -> bool:
        """Tell whether a constant keep rate is best undone by moving its intercept."""
        is_suited = self.adapter.is_shifted_after_training(n_classes)
        is_suited &= self.method == "fit" and self.is_bare_or_in_pipelines
        return is_suited or self.can_move_earlier_model

    def take(self, rows: Ints) -> "EstimatorSpec":
        """Return the base for a table that holds only these rows."""
        cut = {key: take_rows(self.params[key], rows) for key in self.per_row}
        return replace(self, params=self.params | cut)

    def without(self, names: Iterable[str | None]) -> "EstimatorSpec":
        """Return a copy whose final step does not get these arguments."""
        keys = {key_for(self.estimator, name) for name in names if name}
        params = {key: value for key, value in self.params.items() if key not in keys}
        per_row = [key for key in self.per_row if key in params]
        return replace(self, params=params, per_row=per_row)

    def without_validation(self) -> "EstimatorSpec":
        """Return a copy that gets no validation sets."""
        names = self.validation.convention.arguments if self.validation else []
        return replace(self.without(names), validation=None)

    def full_name(self, setting: str) -> str:
        """Return the name of a setting of the final step, as `set_params` takes it."""
        path = argument_path(self.estimator)[1:]
        return "__".join([*(link.name for link in path), setting])

    def with_params(self, params: Arguments) -> "EstimatorSpec":
        """Return a copy whose estimator has these parameters, by their full names."""
        if not params:
            return self
        return replace(self, estimator=fresh_copy(self.estimator).set_params(**params))

    def with_settings(self, settings: Arguments) -> "EstimatorSpec":
        """Return a copy whose final step has these parameters."""
        if not settings:
            return self
        final = self.adapter.estimator
        return self.edit(lambda part: settings if part.estimator is final else {})

    def edit(self, settings_for: Callable[[Adapter], Arguments]) -> "EstimatorSpec":
        """Return a copy in which each part has its new settings, if any part has."""
        changes = [settings_for(adapter_for(k)) for k in unfrozen_parts(self.estimator)]
        if not any(changes):
            return self
        estimator = fresh_copy(self.estimator)
        for part, settings in zip(
            list(unfrozen_parts(estimator)), changes, strict=True
        ):
            if settings:
                part.set_params(**settings)
        return replace(self, estimator=estimator)

    def with_defaults_for(self, counts: Ints) -> "EstimatorSpec":
        """Return a copy whose defaults are those for classes with so many rows.

        Trials, proxy models and the final fit are then all the learner of all rows.
        """
        is_searched = any(map(is_search, all_parts(self.estimator)))

        def pinned(part: Adapter) -> Arguments:
            is_final = part.estimator is self.adapter.estimator
            new = part.defaults_for(counts, self.final_arguments if is_final else {})
            # A search may change the rounds, which CatBoost's defaults follow.
            return {} if is_searched and "learning_rate" in new else new

        return self.edit(pinned)

    def smaller_limits(
        self, n_rows: int, share: float, large: float, has_levels: bool = False
    ) -> Arguments:
        """Return each part's `Adapter.smaller_limits`, by their full names."""
        limits: Arguments = {}
        for prefix, part in nested_parts(self.estimator):
            found = adapter_for(part).smaller_limits(n_rows, share, large, has_levels)
            limits |= {prefix + name: limit for name, limit in found.items()}
        return limits

    def needs_all_rows(self) -> list[str]:
        """Name the settings, at any depth, whose effect no sample can imitate."""
        parts = all_parts(self.estimator)
        return [name for part in parts for name in adapter_for(part).needs_all_rows()]

    def proxy_settings(self, rate: float) -> Arguments:
        """Return settings that reach a similar booster in fewer steps of this rate."""
        schedule = self.adapter.schedule()
        if schedule is None or self.adapter.schedule_callbacks(self.final_arguments):
            return {}
        rounds = round(schedule.length / rate)
        if not 10 <= rounds < schedule.rounds:  # with fewer, rounding would matter
            return {}
        return dict(zip(schedule.names, (rounds, rate), strict=True))

    def strip_transformers(self, steps: list[Estimator]) -> "EstimatorSpec":
        """Return the classifier alone, given the Pipelines' fitted transformers."""
        path = removable_wrappers(self.estimator)
        validation = self.validation
        params = {}
        # A Pipeline transforms the arguments that its transform_input lists.
        listed = transformed_inputs(path)
        if validation:
            listed -= validation.keys(self.estimator)
            needs_more = bool(transformers_of(path[-1].part))
            validation = replace(validation.after(steps), needs_transform=needs_more)
        for key, value in self.params.items():
            params[key] = apply_transformers(steps, value) if key in listed else value
        per_row = [*inner_arguments(path, {key: params[key] for key in self.per_row})]
        params, inner = inner_arguments(path, params), path[-1].part
        return replace(
            self, estimator=inner, params=params, per_row=per_row, validation=validation
        )

    def silenced(self) -> "EstimatorSpec":
        """Return a copy whose fits the user's callbacks and logs do not notice."""
        settings, arguments = self.adapter.quiet_settings(self.final_arguments)
        trial = replace(self.without(arguments), estimator=fresh_copy(self.estimator))
        if settings:
            final_step(trial.estimator).set_params(**settings)
        for part in unfrozen_parts(trial.estimator):
            remove_callbacks(part)
        accept_new_levels(trial.estimator)  # a fold may lack some of the table's
        for name, value in arguments.items():
            key = key_for(self.estimator, name)
            if key and value is not None:
                trial.params[key] = value
        return trial

    def as_small_pilot(self) -> "EstimatorSpec":
        """Return a small version, if there is one, for a pilot that is not kept."""
        pilot = self.silenced().without([self.adapter.offset_argument, "callbacks"])
        return pilot.with_settings(self.adapter.pilot_settings())


def open_base(
    estimator: Estimator, params: Arguments, data: Data
) -> tuple[EstimatorSpec, Data]:
    """Copy the estimator and sort its arguments. Weights and offsets join the data."""
    data = with_row_arguments(data, estimator, params)
    data.prior  # noqa: B018  (it refuses a class without weight, before any fit)
    base = EstimatorSpec(estimator := fresh_copy(estimator), params, [])
    if params:
        params, is_ours = unwrap_earlier_model(estimator, params)
        validation = find_validation(estimator, params, data)
        uncut = validation.keys(estimator) if validation else set()
        params = {k: v if k in uncut else as_indexable(v) for k, v in params.items()}
        per_row = [key for key in per_row_keys(params, data.n_rows) if key not in uncut]
        base = EstimatorSpec(
            estimator, params, per_row, validation, continues_undercal=is_ours
        )
    base = replace(base, stops_early=base.adapter.stops_early(base.final_arguments))
    settings = base.adapter.needed_settings(data.labels, base.validation is not None)
    return base.with_settings(settings), data


def with_row_arguments(data: Data, estimator: Estimator, params: Arguments) -> Data:
    """Add the weights and offsets that the final step gets, and no transformer's."""
    name = adapter_for(final_step(estimator)).offset_argument if params else None
    if (offsets := get_argument(estimator, params, name)) is not None:
        per_row_keys(params, data.n_rows)  # it checks their length
        data = replace(data, offsets=as_logs(offsets))
    given = get_argument(estimator, params, "sample_weight")
    weights = None if given is None else check_weights(given, data.n_rows)
    # The candidates of a search share one Data, and so its cached results.
    is_same = np.array_equal(weights, data.weights)  # type: ignore[arg-type]
    return data if is_same else replace(data, weights=weights)


def without_class_weights(base: EstimatorSpec, labels: Labels) -> EstimatorSpec:
    """Return a copy that weights no class, since a sample does that job."""
    ids = {id(part) for _, part in scoring_parts(base.estimator)}

    def unweighted(part: Adapter) -> Arguments:
        if id(part.estimator) not in ids or not (settings := neutral_settings(part)):
            return {}
        weight = class_weights(part.estimator, labels)[0][event_class(labels.counts)]
        return settings | (part.penalties_without(float(weight)) if weight > 1 else {})

    return base.edit(unweighted)
