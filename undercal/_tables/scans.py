"""Draw from a counted table: by class, by segment, or guided by a fitted model."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .._core.draws import draw_rows, new_seed
from .._core.keep_rule import (
    KeepRule,
    difficulties,
    fit_rule,
    guided_beta,
    pool_size,
    tempered_power,
)
from .._core.logistic import fit_intercepts
from .._correction import reweight, to_logs
from .._data.data import own_beta
from .._data.labels import rarest, read_labels
from .._data.rows import chunks, take_rows
from .._data.types import Estimator, Floats, Ints, Table
from .._model import Member, make_member
from .._predict import pilot_proba
from .cells import Cells, changed_between_passes
from .engines import Engine

# Rows of each class on which the keep rule is solved. More make it more exact, and the
# pilot has to score them all.
_PREVIEW_ROWS = 20_000
# The scan keeps this many times the rows wanted, in case the preview was unlucky.
_SURPLUS = 1.15


def scan_classes(
    engine: Engine, cells: Cells, sizes: Ints, rng: np.random.Generator
) -> Table:
    """Draw exact numbers of each class from a table of one segment."""
    chances = cells.generous_chances(sizes)[0].tolist()
    by_label = zip(cells.classes.tolist(), chances, strict=True)
    downsampled = {label: chance for label, chance in by_label if chance < 1}
    frame = engine.filter_classes(cells.target, downsampled, rng)
    labels = read_labels(frame[cells.target], f"Column {cells.target!r}")
    if labels.classes.tolist() != cells.classes.tolist():
        raise changed_between_passes()
    cells.check_enough(labels.counts[None], sizes)
    return take_rows(frame, draw_rows(labels.codes, sizes[0], rng)[0])


def scan_segments(
    engine: Engine, cells: Cells, sizes: Ints, rng: np.random.Generator
) -> tuple[Table, Floats]:
    """Draw exact numbers from each cell; return the rows and their (n, k) rates."""
    chances = cells.generous_chances(sizes)

    def choose(chunk: Table, coins: Floats) -> Ints:
        return np.flatnonzero(coins < chances[cells.locate(chunk)])

    frame = engine.filter(choose, new_seed(rng))
    segments, codes = cells.locate(frame)
    cells.check_enough(cells.recount(segments, codes), sizes)
    kept, _ = _lowest(rng.random(len(codes)), segments, codes, sizes)
    return take_rows(frame, kept), cells.beta(sizes)[segments[kept]]


def scan_guided(
    engine: Engine, cells: Cells, sizes: Ints, pilot: "Pilot", rng: np.random.Generator
) -> tuple[Table, Floats]:
    """Draw hard rows more often; return the rows and their (n, k) rates."""
    beta, chances = cells.beta(sizes), _PREVIEW_ROWS / cells.counts.sum(axis=0)

    def for_preview(chunk: Table, coins: Floats) -> Ints:
        return np.flatnonzero(coins < chances[cells.locate(chunk)[1]])

    preview = engine.filter(for_preview, new_seed(rng))
    design = _Design.solve(cells, sizes, pilot, preview)
    frame = engine.filter(design.choose, new_seed(rng))

    segments, codes = cells.locate(frame)
    cells.check_enough(cells.recount(segments, codes), np.where(beta == 1, sizes, 0))
    wanted = design.unbounded_beta(frame, segments)
    limits = design.limits[segments]
    # This is priority sampling. A smaller scan would have kept the rows whose random
    # numbers are lowest relative to their rate. Keep those, and scale the rates alike.
    own = np.arange(len(codes)), codes
    priority = rng.random(len(codes)) * np.minimum(1, limits[own] / wanted[own])
    kept, cuts = _lowest(priority, segments, codes, sizes)
    row_beta = np.minimum(limits, wanted * cuts[segments])
    return take_rows(frame, kept), np.where(beta[segments] == 1, 1, row_beta)[kept]


@dataclass(frozen=True)
class Pilot:
    """A fitted model, and the columns that it reads."""

    member: Member
    columns: list[Hashable]
    has_names: bool

    @classmethod
    def read(cls, model: Estimator, columns: list[Hashable], cells: Cells) -> "Pilot":
        names = np.asarray(getattr(model, "feature_names_in_", ())).tolist()
        others = [name for name in columns if name != cells.target]
        width = getattr(model, "n_features_in_", len(others))
        if width != len(others):
            others = [name for name in others if name not in cells.by]
        # LightGBM makes up names for the columns of an array.
        has_names = bool(names) and names != [f"Column_{i}" for i in range(width)]
        features = set(columns) - {cells.target}
        lacking = [name for name in names if name not in features]
        if (has_names and lacking) or (not has_names and width != len(others)):
            unnamed = f"{width} unnamed columns"
            wants = f"the columns {lacking}" if has_names else unnamed
            raise ValueError(
                f"pilot needs {wants}, and the frame's features are {others!r:.400}. "
                "Fit the pilot on a data frame with columns of this one."
            )
        member = make_member(model, cells.classes, np.ones(len(cells.classes)), None, 0)
        return cls(member, names if has_names else others, has_names)

    def proba(self, frame: Table, rows: Ints) -> Floats:
        """Score these rows, a chunk at a time."""
        parts = [np.empty((0, len(self.member["rates"])))]
        for chunk in chunks(frame, rows):
            X = chunk[self.columns]
            X = X if self.has_names else X.to_numpy()
            parts.append(pilot_proba(self.member, X))
        return np.concatenate(parts)


@dataclass(frozen=True)
class _Design:
    """A row's keep rate: its cell's share, times a factor for the row's difficulty."""

    cells: Cells
    pilot: Pilot
    balance: Floats  # factors that put the pilot's probabilities on the scale of 1:1
    rules: list[KeepRule | None]  # each gives a mean rate of 1
    scales: Floats  # (segments, classes)
    limits: Floats  # the share of each cell that is scored, and so the highest rate

    @classmethod
    def solve(
        cls, cells: Cells, sizes: Ints, pilot: Pilot, preview: Table
    ) -> "_Design":
        codes = cells.locate(preview)[1]
        proba = pilot.proba(preview, np.arange(len(codes)))
        equal = 1 / np.bincount(codes)[codes]
        balance = np.exp(fit_intercepts(to_logs(proba + 1e-12), codes, equal))
        proba = reweight(proba, balance)

        totals, wanted = cells.counts.sum(axis=0), sizes.sum(axis=0)
        beta, rare = cells.beta(sizes), rarest(totals)
        rules: list[KeepRule | None] = [None] * len(totals)
        scales = cells.generous_chances(sizes)
        limits = np.ones(beta.shape)
        is_guided = (wanted < totals) & (np.arange(len(totals)) != rare)
        for code in np.flatnonzero(is_guided).tolist():
            n_pool = min(pool_size(int(totals[rare]), int(wanted[code])), totals[code])
            pooled = n_pool / wanted[code]
            difficulty = difficulties(proba[codes == code], code)
            power = tempered_power(difficulty, None, len(totals) - 1)
            n_scored = len(difficulty)
            rule = fit_rule(difficulty, power, 0, n_scored, n_scored / pooled)
            rules[code] = rule | {"pool": float(pooled)}
            scales[:, code] *= _SURPLUS
            limits[:, code] = np.minimum(1, scales[:, code] * pooled)
        limits[beta == 1], scales[beta == 1] = 1, 1e9  # such a cell keeps every row
        return cls(cells, pilot, balance, rules, scales, limits)

    def choose(self, chunk: Table, coins: Floats) -> Ints:
        """Pick rows on a worker, scoring only those whose coin could let them pass."""
        segments, codes = self.cells.locate(chunk)
        scales, limits = self.scales[segments, codes], self.limits[segments, codes]
        rows = np.flatnonzero(coins < limits)
        relative_beta = own_beta(self._relative_beta(chunk, rows), codes[rows])
        return rows[coins[rows] < scales[rows] * relative_beta]

    def unbounded_beta(self, frame: Table, segments: Ints) -> Floats:
        """Return the (n, k) keep rates of these rows, before `limits` cuts them."""
        every_row = np.arange(len(segments))
        return self.scales[segments] * self._relative_beta(frame, every_row)

    def _relative_beta(self, frame: Table, rows: Ints) -> Floats:
        proba = reweight(self.pilot.proba(frame, rows), self.balance)
        return guided_beta(self.rules, proba, np.ones(proba.shape[1]))


def _lowest(
    priority: Floats, segments: Ints, codes: Ints, sizes: Ints
) -> tuple[Ints, Floats]:
    """Keep each cell's rows of lowest priority; return them, and the first left out."""
    flat = segments * sizes.shape[1] + codes
    order = np.lexsort((priority, flat))
    cell = flat[order]
    rank = np.arange(len(order)) - np.searchsorted(cell, cell)
    cuts, is_next = np.ones(sizes.size), rank == sizes.ravel()[cell]
    cuts[cell[is_next]] = priority[order[is_next]]
    return np.sort(order[rank < sizes.ravel()[cell]]), cuts.reshape(sizes.shape)
