"""What the two estimators that draw their own samples share: the flow of `fit`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from .._compat import CallbackSupportMixin, callback_context
from .._core.draws import make_rng, new_seed
from .._correction import correct
from .._data import Arguments, Classes, Estimator, Ints, Seed, Table
from .._data.table import Data, refuse_rebalancing_weights
from .._evaluation.holdout import Holdout
from .._evaluation.size import fit_within
from .._model.records import Model, inner_beta, mean_beta
from .._training.base import without_class_weights
from .._training.job import Fitted
from .._training.methods import open_pilot
from .._training.progress import Progress
from .._training.trainer import Trainer
from .classifier import CorrectedClassifier, upstream_of, with_correction_inside
from .fitting import fit_model
from .options import check_base, check_class_count
from .stream import new_stream


# The mixin comes last, or its routing of metadata would hide ours.
class SamplingClassifier(CorrectedClassifier, CallbackSupportMixin):
    """The parent of the sampling estimators, and the options that Auto lacks."""

    sampler: str | Estimator = "uniform"
    pilot: Estimator | None = None
    n_estimators = 1
    ensemble = False
    self_check = True
    tolerance: float | None
    n_jobs: int | None
    random_state: Seed
    verbose: int

    @property
    def estimators_(self) -> list[Estimator]:
        """The fitted members, fold by fold."""
        return [member.estimator for member in self._members()]

    @property
    def estimators_samples_(self) -> list[Ints]:
        """Each member's row positions, ascending."""
        rows = [each.rows for each in self._members() if each.rows is not None]
        if not rows:
            raise AttributeError("partial_fit keeps no record of the rows it drew.")
        return rows

    @property
    def sample_indices_(self) -> Ints:
        """The row positions of the only member, ascending."""
        self._only_member("sample_indices_", "estimators_samples_")
        return self.estimators_samples_[0]

    def _base(self) -> Estimator:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _choose_method(self, trainer: Trainer) -> None:
        """Set how a trainer draws, and where it corrects."""
        trainer.tolerance = self.tolerance
        trainer.calibration, trainer.ensemble = self.calibration, self.ensemble
        trainer.self_check = self.self_check

    def _check_options(self, classes: Classes, has_sample_beta: bool) -> None:
        is_guided, has_tolerance = self.sampler == "guided", self.tolerance is not None
        is_plain = not (is_guided or self.calibration or has_tolerance)
        check_class_count(len(classes), is_plain)
        check_base(self._base(), self.calibration, len(classes))

    def _progress(self) -> Progress:
        return Progress(self.verbose, self.n_jobs, callback_context(self), self)

    def _open(
        self, data: Data, weights: Any, params: Arguments, progress: Progress
    ) -> tuple[Trainer, Holdout]:
        """Read the arguments of `fit`. Nothing is trained before `prepare`."""
        base, data, routed = self._open_base(data, weights, params)
        refuse_rebalancing_weights(data)
        if self.calibration == "auto" and self.tolerance != 0:
            weighted, base = base, without_class_weights(base, data.labels)
            if base is not weighted:
                progress.note("The sample does the job of class weights.")
        if self.tolerance:
            base = base.pinned_to(data.counts)
        elif self.tolerance == 0 and base.validation:
            base = replace(base, validation=replace(base.validation, keeps_shares=True))
        rng, is_seeded = make_rng(self.random_state), self.random_state is not None
        holdout = Holdout(data, self.cv, routed.get("splitter", {}), new_seed(rng))
        trainer = Trainer(base, data, rng, progress, is_seeded, self.n_estimators)
        if self.sampler == "guided" and self.pilot is not None:
            trainer.pilot = open_pilot(self.pilot, routed.get("pilot"), trainer)
        self._choose_method(trainer)
        return trainer, holdout

    def _fit_within_tolerance(self, trainer: Trainer, holdout: Holdout) -> None:
        fitted, attributes = fit_within(trainer, holdout, fit_model)
        self._keep(trainer, holdout.data.X, fitted, **attributes)

    def _keep(self, trainer: Trainer, X: Table, fitted: Fitted, **more: object) -> None:
        """Set the fitted attributes, and the report."""
        labels, model, progress = trainer.data.labels, fitted.model, trainer.progress
        kept = labels.count(labels.codes[fitted.samples[0].rows])
        if not trainer.is_random:  # the sampler may have made rows
            kept = np.rint(mean_beta(model.members) * labels.counts).astype(int)
        facts = labels.classes, labels.counts, kept, fitted.evidence, progress.notes
        report = self._report(model, *facts)
        if trainer.in_fit:
            model = with_correction_inside(fitted, X, progress)
        self._store(model, X, **self._describe(trainer), report_=report, **more)

    def _describe(self, trainer: Trainer) -> Arguments:
        """Return what `_store` needs to know of a trainer, without any of its rows."""
        data = trainer.data
        return {
            "classes": data.classes,
            "majority": data.majority,
            "upstream": upstream_of(data),
            "class_prior_": data.prior,
            "_stream": new_stream(data),
        }

    def _store(self, model: Model, X: Table, **attributes: Any) -> None:
        if (inner := inner_beta(model)) is not None:
            prior = attributes["class_prior_"]
            attributes["class_prior_"] = correct(prior[None], inner)[0]
        super()._store(model, X, **attributes)
