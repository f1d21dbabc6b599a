"""Write the steps of a prediction as ONNX nodes, in float64.

Each function mirrors one in `_predict` or `_core`, on names of tensors.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .._core.calibrators import Calibrator, Curve
from .._data.types import Floats
from .._model import Member, Model, Predictor

Value = str | float | np.ndarray
# Adds a member's nodes, and names its (n, k) probabilities or margins.
AddScores = Callable[[Member], str]

_TINY = 1e-300


@dataclass
class Graph:
    """Nodes and constants, under names that start with a prefix of their own."""

    prefix: str
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def __call__(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        names = [self._name_of(each) for each in inputs]
        output = f"{self.prefix}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
        return output

    def column(self, table: str, index: int) -> str:
        return self("Gather", table, np.array([index]), axis=1)

    def mean(self, parts: list[str]) -> str:
        total = parts[0]
        for part in parts[1:]:
            total = self("Add", total, part)
        return self("Div", total, len(parts))

    def normalise(self, table: str, n_columns: int) -> str:
        return self("Div", table, self("MatMul", table, np.ones((n_columns, 1))))

    def log(self, value: str) -> str:
        return self("Log", self("Max", value, _TINY))

    def expit(self, value: str) -> str:
        # The runtime's own Sigmoid is an approximation.
        odds_against = self("Exp", self("Min", self("Neg", value), 700))
        return self("Div", 1, self("Add", 1, odds_against))

    def _name_of(self, value: Value) -> str:
        """Return the name of a tensor. A number or an array becomes a constant."""
        if isinstance(value, str):
            return value
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float64)
        name = f"{self.prefix}_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def probabilities(g: Graph, model: Model, score: AddScores) -> str:
    """Return the model's (n, k) probabilities."""
    results = []
    for fold in model["folds"]:
        scores = g.mean([score(member) for member in fold["members"]])
        row_beta, n_classes = _beta(g, fold, score), len(fold["correction"])
        margins = fold["members"][0]["margins"]
        if line := model["line"]:
            logs = scores if margins else g.log(g("Add", scores, line["epsilon"] or 0))
            logs = g("Sub", logs, g.log(g("Concat", *row_beta, axis=1)))
            logs = g("Add", g("Mul", logs, line["slope"]), line["intercepts"][None])
            proba = g("Softmax", logs, axis=1)
        elif model["calibrator"] is None:
            divided = g("Div", scores, g("Concat", *row_beta, axis=1))
            proba = g.normalise(divided, n_classes)
        else:
            proba = _calibrate(g, model["calibrator"], scores, row_beta, margins)
        results.append(proba)
    return g.mean(results)


def _beta(g: Graph, fold: Predictor, score: AddScores) -> list[str]:
    """Return a column of keep rates for each class, with one row or with n."""
    guide, beta = fold["guide"], fold["correction"]
    if guide is None:
        return [g("Identity", np.full((1, 1), share)) for share in beta]
    proba = score(guide["pilot"])
    if guide["pilot"]["margins"]:
        proba = g("Softmax", proba, axis=1)
    columns = []
    for index, rule in enumerate(guide["rules"]):
        own = g.column(proba, index)
        if rule is None:
            columns.append(g("Add", g("Mul", own, 0), beta[index]))
            continue
        soft = rule["softening"]
        odds = g("Div", g("Sub", 1 + soft, own), g("Add", own, soft))
        by_odds = g("Mul", rule["scale"], g("Pow", odds, rule["power"]))
        chance = g("Min", g("Add", rule["floor"], by_odds), 1)
        columns.append(g("Add", rule["base"], g("Mul", rule["pool"], chance)))
    return columns


def _calibrate(
    g: Graph, calibrator: Calibrator, scores: str, row_beta: list[str], margins: bool
) -> str:
    n_classes, columns = len(row_beta), []
    for column, curve in zip(calibrator["columns"], calibrator["curves"], strict=True):
        logs = scores if margins else g.log(g("Add", scores, curve["epsilon"] or 0))
        raw = _against_rest(g, logs, column, n_classes)
        corrected = g("Sub", logs, g.log(g("Concat", *row_beta, axis=1)))
        shift = g("Sub", _against_rest(g, corrected, column, n_classes), raw)
        intercept, slope, shift_slope = curve["coef"]
        z = g("Add", intercept, g("Mul", slope, raw))
        z = g("Add", z, g("Mul", shift_slope, shift))
        columns.append(_bend(g, calibrator["method"], curve, z))
    if n_classes > 2:
        return g.normalise(g("Concat", *columns, axis=1), n_classes)
    pair = [g("Sub", 1, columns[0]), columns[0]]
    return g("Concat", *(pair if calibrator["columns"] == [1] else pair[::-1]), axis=1)


def _against_rest(g: Graph, logs: str, column: int, n_classes: int) -> str:
    rest = [g.column(logs, other) for other in range(n_classes) if other != column]
    peak = g("Max", *rest)
    mean = g.mean([g("Exp", g("Sub", each, peak)) for each in rest])
    own = g("Sub", g.column(logs, column), peak)
    return g("Sub", own, g.log(g("Mul", mean, len(rest))))


def _bend(g: Graph, method: str, curve: Curve, z: str) -> str:
    """Return the probability that the curve gives for the sigmoid's log-odds."""
    if method == "sigmoid":
        return g.expit(z)
    value = _interpolate(g, z, curve["knots"], curve["values"])
    if method == "spline":
        return g.expit(g("Add", z, value))
    share = curve["blend"]
    return g("Add", g("Mul", value, 1 - share), g("Mul", g.expit(z), share))


def _interpolate(g: Graph, z: str, knots: Floats, values: Floats) -> str:
    """Do as np.interp: each piece adds the part of its rise that z has passed."""
    widths, rises = np.append(np.diff(knots), 1), np.append(np.diff(values), 0)
    passed = g("Div", g("Sub", z, knots[None]), np.maximum(widths, _TINY)[None])
    passed = g("Min", g("Max", passed, 0), 1)
    return g("Add", g("MatMul", passed, rises[:, None]), values[0])


def decisions(
    g: Graph,
    proba: str,
    prior: Floats | None,
    cut: tuple[int, float] | None,
    n_classes: int,
) -> str:
    """Return the column to predict: by a cut, the lift over `prior`, or neither."""
    if cut is not None:
        column, threshold = cut
        reached = g("GreaterOrEqual", g.column(proba, column), threshold)
        # Probabilities lie in [0, 1], so 2 more or less decides for or against a class.
        vote = g("Sub", g("Mul", g("Cast", reached, to=TensorProto.DOUBLE), 4), 2)
        proba = g("Add", proba, g("Mul", vote, np.eye(n_classes)[[column]]))
    elif prior is not None:
        proba = g("Div", proba, prior)
    return g("ArgMax", proba, axis=1, keepdims=0)
