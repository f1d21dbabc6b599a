"""The one way to train: draw a sample, fit the base on it, and record its beta."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from .._data import Arguments, Estimator, Floats, Ints, Rng
from .._data.containers import N_PROBE_ROWS, some_rows, take_rows, unlisted_levels
from .._data.labels import FEW_ROWS
from .._data.table import Data, Subset, own_beta
from .._model.predict import gives_log_odds
from .._model.records import Member, Model, Predictor, mean_beta
from .._numerics.draws import new_seed
from .._wrapped.adapter import adapter_for
from .._wrapped.arguments import can_set_argument
from .._wrapped.clones import seeded_copy
from .._wrapped.rebalancing import idle_samplers
from .._wrapped.traits import learns_from_labels
from .._wrapped.transformers import assemble
from .base import EstimatorSpec
from .job import Fitted, Job, Stages, run_job
from .plan import Options, Plan
from .progress import Progress
from .sample import Sample, Sampler, draw_samples

# Where weights and offsets correct a sample, the weights undo this factor. With less,
# the riskiest rows come out too low. With more, a small risky segment is too high.
_WEIGHT_BESIDE_OFFSETS = 3
_NO_SPLIT = 0.4  # as a share of the sample, a limit that few splits could meet

# The rows to keep of each class, in the table or in any fold of it.
Size = Callable[[Subset], Ints]


@dataclass(frozen=True)
class Task:
    """What `fit` was asked to do: the user's base, table and options."""

    base: EstimatorSpec
    data: Data
    options: Options
    rng: Rng
    progress: Progress
    pilot: "Task | None" = None  # for the user's own

    def take(self, rows: Ints) -> "Task":
        """Return the same task on only these rows."""
        base, pilot = self.base.take(rows), self.pilot and self.pilot.take(rows)
        return replace(self, base=base, data=self.data.take(rows), pilot=pilot)


@dataclass(frozen=True)
class Trainer:
    """Draws samples from a table and fits the base on them, as a plan says.

    Upstream downsampling is always undone in training, because the rows to predict
    come without keep rates.
    """

    plan: Plan
    base: EstimatorSpec
    data: Data
    rng: Rng
    progress: Progress
    sampler: Sampler | None = None  # None draws uniformly
    settings: Arguments = field(default_factory=dict)  # that `base` has been given
    # If the classifier was taken out of a Pipeline: that Pipeline, its fitted
    # transformers, and the task from which they can be fitted again.
    pipeline: Estimator | None = None
    steps: list[Estimator] = field(default_factory=list)
    task: Task | None = None

    @property
    def overfits(self) -> bool:
        """Whether its trees overfit, and it has a tolerance and a calibration."""
        overfits = self.base.is_overconfident or self.base.has_rounds_to_choose
        return bool(overfits and self.plan.tolerance and self.plan.calibration)

    @property
    def transformers_saw_all_labels(self) -> bool:
        """Whether its table comes from transformers that may have read the labels."""
        return self.pipeline is not None and learns_from_labels(self.pipeline)

    def assemble(self, model: Model) -> Model:
        """Put the model's classifiers back behind this trainer's transformers."""
        return put_back_in_pipeline(model, self.pipeline, self.steps)

    def draw(self, subset: Subset, sizes: Ints) -> Iterable[Sample]:
        """Draw a sample for each member, with ``sizes[c]`` rows of class c."""
        # A subset that is kept whole needs no pilot, nor any other guidance.
        is_whole = self.plan.draw != "external" and (sizes == subset.counts).all()
        uniform = partial(draw_samples, self.data)
        sampler = uniform if is_whole else self.sampler or uniform
        drawn = sampler(subset, sizes, self.plan.n_draws, self.rng)
        return (self._with_rare_values(each, subset) for each in drawn)

    def fit(
        self,
        samples: Iterable[Sample],
        count: int = 1,
        role: str = "member",
        stages: Stages | None = None,
    ) -> list[Fitted]:
        """Fit `count` models, each the average of `n_draws` samples in turn."""
        n_fits = count * self.plan.n_draws
        stage = self.progress.child(f"{role}s" if role.isalpha() else role, n_fits)
        if stages:  # what watches the fits is in this process
            stage = replace(stage, n_jobs=1)

        def jobs() -> Iterator[tuple[Job, str, Progress]]:
            # One at a time, since a sampler that makes rows can make more than X has.
            for number, sample in enumerate(samples, 1):
                job = self.job(sample, self.seed())
                job.stages = stages
                if n_fits > 1 and effective_n_jobs(stage.n_jobs) > 1:
                    job.copy_callbacks()
                yield job, f"{role} {number}/{n_fits}", stage.child(role)

        with stage.running():
            fitted = stage.map(run_job, jobs())
        if self.plan.n_draws > 1:  # an average has no log-odds of its own
            starts = range(0, n_fits, self.plan.n_draws)
            return [self._average(fitted[k : k + self.plan.n_draws]) for k in starts]
        return [self._with_log_odds(each, role == "member") for each in fitted]

    def _with_log_odds(self, fitted: Fitted, is_kept: bool) -> Fitted:
        """Record whether its raw scores are log-odds. A kept model is measured."""
        if is_kept:
            X = take_rows(self.data.X, some_rows(fitted.samples[0].rows, N_PROBE_ROWS))
            found = gives_log_odds(fitted.model.member, X)
        else:
            found = adapter_for(fitted.model.member.estimator).is_logistic()
        predictor = fitted.model.predictor.with_members(has_log_odds=found)
        return replace(fitted, model=Model([predictor]))

    def seed(self) -> int | None:
        """Return a seed for an estimator, or None if the user gave none."""
        return new_seed(self.rng) if self.plan.is_seeded else None

    def silenced(self) -> "Trainer":
        """Return a trainer whose fits the user's callbacks and logs do not notice."""
        return replace(self, base=self.base.silenced())

    def with_settings(self, settings: Arguments) -> "Trainer":
        """Return a trainer whose base has these settings, by their full names."""
        base = self.base.with_params(settings)
        return replace(self, base=base, settings=self.settings | settings)

    def with_plan(self, **changes: Any) -> "Trainer":
        """Return a trainer whose plan differs in these fields."""
        return replace(self, plan=replace(self.plan, **changes))

    def with_every_level(self, sample: Sample) -> Sample:
        """Add a row for each level that the base would refuse if it had not seen it."""
        refuses = self.base.adapter.refuses_unseen_levels
        for levels in self.data.cached(unlisted_levels) if refuses else ():
            firsts = np.unique(levels, return_index=True)[1]
            rows = firsts[~np.isin(levels[firsts], levels[sample.rows])]
            sample = sample.including(rows, self.data.codes)
        return sample

    def weights_and_offset_rates(self, sample: Sample) -> tuple[Floats, Floats | None]:
        """Return a sample's weights, and the (n, k) keep rates that offsets undo."""
        base, data, codes = self.base, self.data, self.data.codes[sample.rows]
        weights = sample.weights(data.weights)
        if data.upstream is None and self.plan.offset_part is None:
            return weights, None
        to_undo, by_offsets = np.ones((2, *sample.row_beta.shape))
        if data.upstream is not None:
            to_undo *= data.upstream[sample.rows]
            if base.takes_offsets or base.is_shifted_after_training(len(sample.beta)):
                by_offsets *= data.upstream_constant
        if self.plan.offset_part:
            to_undo *= sample.row_beta
            by_offsets *= self._part_for_offsets(sample)
        weights = weights * (own_beta(by_offsets, codes) / own_beta(to_undo, codes))
        # Move the scores back for the formula.
        if self.plan.offset_part and not self.plan.corrects_in_fit:
            by_offsets /= sample.beta
        return weights, None if (by_offsets == 1).all() else by_offsets

    def job(self, sample: Sample, seed: int | None, like: Subset | None = None) -> Job:
        """Prepare the fit of a clone. Scaled settings imitate `like`, or all rows."""
        base, n_rows, unit = self.base, len(sample.rows), 1.0
        share, smallest = n_rows / (like or self.data).n_rows, self.plan.smallest_leaf
        if share < 1 and self.plan.tolerance is None:
            # Any limit that is merely large is left for the folds to try.
            base = base.with_params(base.smaller_limits(n_rows, share, _NO_SPLIT))
        elif share < 1:
            # A leaf of 100 rows of the table has far fewer in a sample, so the same
            # limit would forbid splits that a fit on all rows makes.
            base = base.edit(lambda part: part.scaled_settings(share, smallest))
            if self.plan.scales_weights:
                settings, unit = base.adapter.in_sample_units(share, smallest)
                base = base.with_settings(settings)
        if base.has_samplers and not sample.synthetic:
            counts = self.data.labels.count(self.data.codes[sample.rows])
            if idle := idle_samplers(base.estimator, self.data.classes, counts):
                base = base.with_params(dict.fromkeys(idle, "passthrough"))
        if seed is None and base.runs_transformers:
            seed = 0  # they must come out the same when the Pipeline fits them again
        return self.job_for(seeded_copy(base.estimator, seed), sample, unit)

    def job_for(self, estimator: Estimator, sample: Sample, unit: float = 1.0) -> Job:
        """Prepare to train this very estimator, with its weights in this unit."""
        beta = np.ones(len(sample.beta)) if self.plan.corrects_in_fit else sample.beta
        job = Job(estimator, self.base, self.data, sample, beta)
        weights, offset_rates = self.weights_and_offset_rates(sample)
        if note := job.correct(self.base, self.data, unit * weights, offset_rates):
            self.progress.note(note)
        return job

    def _with_rare_values(self, drawn: Sample, subset: Subset) -> Sample:
        """Add rows with the missing values and levels that a booster must have seen."""
        base, data, sample = self.base, self.data, drawn
        is_booster = base.adapter.offset_argument and can_set_argument(base.estimator)
        if not is_booster or (sample.beta == 1).all() or self.plan.draw == "external":
            return sample
        for rows in data.majority_only_missing_rows:
            rows = rows[subset.codes[rows] < len(subset.counts)]
            # At a given size, the sample is the user's own choice, and gets the least.
            # A tree learns where such rows go from a few of them.
            if len(rows) and (
                self.plan.tolerance or not np.isin(rows, sample.rows).any()
            ):
                sample = sample.including(some_rows(rows, FEW_ROWS), subset.codes)
        sample = self.with_every_level(sample)
        if len(sample.rows) > len(drawn.rows):
            self.progress.note(
                "Added a few rows with missing values or levels that a sample would "
                "lack, at weights that let each represent only itself."
            )
        return sample

    def _part_for_offsets(self, sample: Sample) -> Floats | float:
        if self.plan.offset_part == "most":
            # Offsets alone take smaller steps in risky regions than all rows would, a
            # bias that trials share and so cannot see. Weights alone are noisy on small
            # samples.
            return np.minimum(1, _WEIGHT_BESIDE_OFFSETS * sample.row_beta)
        parts = {"all": sample.row_beta, "constant": sample.beta}
        return parts.get(str(self.plan.offset_part), 1.0)

    def _average(self, draws: list[Fitted]) -> Fitted:
        """Join members that were sampled alike, so that their scores are averaged."""
        first, members = draws[0].model.predictor, [k.model.member for k in draws]
        beta = first.beta if self.plan.corrects_in_fit else mean_beta(members)
        model = Model([Predictor(members, beta, first.guide)])
        return Fitted(model, [each.samples[0] for each in draws])


def at_beta(beta: Floats) -> Size:
    """Return the size that keeps these shares of the classes."""
    shares = np.minimum(beta, 1)
    return lambda subset: np.rint(shares * subset.counts).clip(1).astype(np.intp)


def put_back_in_pipeline(
    model: Model, shell: Estimator | None, steps: list[Estimator]
) -> Model:
    """Put each classifier of a model back into a copy of any Pipeline."""
    if shell is None:
        return model

    def whole(member: Member) -> Member:
        return replace(member, estimator=assemble(shell, iter(steps), member.estimator))

    guide = model.predictor.guide
    guide = guide and replace(guide, pilot=whole(guide.pilot))
    return model.with_predictor(members=[*map(whole, model.members)], guide=guide)
