"""The converter that skl2onnx finds on undercal estimators.

Each member is converted by itself, and its nodes are copied into the one graph. The
steps after it mirror those of `_model`, in float64 and on names of tensors.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, compose, helper, numpy_helper
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    guess_tensor_type,
)
from skl2onnx.common.shape_calculator import (
    calculate_linear_classifier_output_shapes as classifier_shapes,
)
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._data import Estimator, Floats
from .._model.plain import NotPlain, plain_copy
from .._model.records import Member, Model, Predictor
from .._numerics.bends import Bend
from .._numerics.calibrators import Calibrator
from .._numerics.decisions import named_cut
from .._wrapped.adapter import adapter_for
from .._wrapped.calls import Attempt, call
from .._wrapped.wrappers import (
    is_undercal,
    links,
    output_link,
    output_model,
    transformers_of,
)

Value = str | float | np.ndarray
# Adds a member's nodes, and names its (n, k) probabilities or margins.
AddScores = Callable[[Member], str]

OPSETS = {"": 15, "ai.onnx.ml": 3}
# In float32, the probabilities of a rarer class are scaled up to this mean; see
# `convert`. A larger one would lose digits of the probabilities near 1.
_LEAST_SHARE = 0.01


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
        return self("Div", reduce(partial(self, "Add"), parts), len(parts))

    def normalise(self, table: str, n_columns: int) -> str:
        return self("Div", table, self("MatMul", table, np.ones((n_columns, 1))))

    def log(self, value: str) -> str:
        return self("Log", self("Max", value, 1e-300))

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


def add_probabilities(g: Graph, model: Model, score: AddScores) -> str:
    """Return the model's (n, k) probabilities."""
    if model.old_curves:
        raise ValueError(
            "This model was saved by an earlier version, with a calibration that can "
            "no longer be converted to ONNX. Fit it again."
        )
    results = []
    for each in model.predictors:
        scores = g.mean([score(member) for member in each.members])
        beta, n_classes = _beta(g, each, score), len(each.beta)
        if calibrator := model.calibrator:
            if not each.members[0].has_margins_only:
                scores = g.log(g("Add", scores, calibrator.epsilon or 0))
            results.append(_calibrate(g, calibrator, scores, beta))
        else:
            results.append(g.normalise(g("Div", scores, beta), n_classes))
    return g.mean(results)


def _beta(g: Graph, predictor: Predictor, score: AddScores) -> str:
    """Return each class's keep rate, in one row or in n."""
    guide, beta = predictor.guide, predictor.beta
    if guide is None:
        return g("Identity", beta[None])
    proba = score(guide.pilot)
    proba = g("Softmax", proba, axis=1) if guide.pilot.has_margins_only else proba
    # A class without a rule has its beta as the base, and no pool.
    pairs = zip(guide.rules, beta, strict=True)
    rules = [asdict(k) if k else {"base": own, "softening": 1} for k, own in pairs]
    base, pool, floor, scale, power, soft = (
        np.array([rule.get(key, 0.0) for rule in rules], dtype=np.float64)
        for key in ("base", "pool", "floor", "scale", "power", "softening")
    )
    odds = g("Div", g("Sub", 1 + soft, proba), g("Add", proba, soft))
    chance = g("Min", g("Add", floor, g("Mul", scale, g("Pow", odds, power))), 1)
    return g("Add", base, g("Mul", pool, chance))


def _calibrate(g: Graph, calibrator: Calibrator, logs: str, beta: str) -> str:
    """Return the probabilities after the calibrator and the formula."""
    corrected, n_classes = g("Sub", logs, g.log(beta)), len(calibrator.intercepts)
    z = g("Add", g("Mul", corrected, calibrator.slope), calibrator.intercepts[None])
    if not (bends := calibrator.bends):
        return g("Softmax", z, axis=1)
    columns = [_bend(g, k, _against_rest(g, z, k.column, n_classes)) for k in bends]
    if n_classes > 2:
        return g.normalise(g("Concat", *columns, axis=1), n_classes)
    pair = [g("Sub", 1, columns[0]), columns[0]]
    return g("Concat", *(pair if bends[0].column == 1 else pair[::-1]), axis=1)


def _against_rest(g: Graph, logs: str, column: int, n_classes: int) -> str:
    rest = g("Gather", logs, np.delete(np.arange(n_classes), column), axis=1)
    return g("Sub", g.column(logs, column), g("ReduceLogSumExp", rest, axes=[1]))


def _bend(g: Graph, bend: Bend, z: str) -> str:
    """Return the probability that the bend gives for the sigmoid's log-odds."""
    value, share = _interpolate(g, z, bend.knots, bend.values), bend.sigmoid_share
    if share is None:
        return g.expit(g("Add", z, value))
    return g("Add", g("Mul", value, 1 - share), g("Mul", g.expit(z), share))


def _interpolate(g: Graph, z: str, knots: Floats, values: Floats) -> str:
    """Do as np.interp: each piece adds the part of its rise that z has passed."""
    widths, rises = np.append(np.diff(knots), 1), np.append(np.diff(values), 0)
    passed = g("Div", g("Sub", z, knots[None]), np.maximum(widths, 1e-300)[None])
    passed = g("Min", g("Max", passed, 0), 1)
    return g("Add", g("MatMul", passed, rises[:, None]), values[0])


def add_decisions(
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


# skl2onnx has no types for these: a scope, an operator and a container of nodes.
Handle = Any


def register(kind: type) -> None:
    """Declare the options that a Pipeline passes to any classifier; none has effect."""
    alias = f"undercal.{kind.__name__}"

    def parse(
        scope: Handle, model: Estimator, inputs: list[Handle], **_: object
    ) -> list[Handle]:
        # skl2onnx's parser would add a ZipMap, but only from the second conversion on.
        operator = scope.declare_local_operator(alias, model)
        operator.inputs = inputs
        types = Int64TensorType(), guess_tensor_type(inputs[0].type)
        for name, kind in zip(("label", "probabilities"), types, strict=True):
            operator.outputs.append(scope.declare_local_variable(name, kind))
        return operator.outputs

    options = {"zipmap": [True, False], "nocl": [True, False]}
    update_registered_converter(
        kind, alias, declare_outputs, convert, parser=parse, options=options
    )


def declare_outputs(operator: Handle) -> None:
    """Give the label and the probabilities their types."""
    classes = operator.raw_operator.classes_
    is_text = isinstance(classes[0], str)
    label, proba = operator.outputs
    label.type = (StringTensorType if is_text else Int64TensorType)([None])
    is_double = isinstance(proba.type, DoubleTensorType)
    kind = DoubleTensorType if is_double else FloatTensorType
    proba.type = kind([None, len(classes)])


def convert(scope: Handle, operator: Handle, container: Handle) -> None:
    """Add the nodes of a fitted undercal estimator."""
    model, (label, output) = operator.raw_operator, operator.outputs
    classes, g = model.classes_, Graph(scope.get_unique_variable_name("undercal"))

    def score(member: Member) -> str:
        return _member_scores(g, member, operator.inputs, container)

    prior = getattr(model, "class_prior_", None)
    # The runtime's float32 probabilities are exact only to 1e-7, so very rare classes
    # are lifted before it computes them, and lowered again in float64.
    rarity = model.class_beta_.min() / model.class_beta_ if prior is None else prior
    lift = np.maximum(_LEAST_SHARE / rarity, 1)
    try:  # a correction that is folded in escapes most of the float32 rounding
        plain = plain_copy(model, 1.0, np.log(lift))
    except NotPlain:
        proba = add_probabilities(g, model._model, score)
    else:
        lifted = score(replace(model._model.member, estimator=plain, intercepts=None))
        proba = g.normalise(g("Div", lifted, lift), len(classes))

    cut = named_cut(model._threshold(), classes, prior)
    divisor = None if model._threshold() is None else prior
    column = add_decisions(g, proba, divisor, cut, len(classes))
    values = classes.astype(object if isinstance(classes[0], str) else np.int64)
    is_double = isinstance(output.type, DoubleTensorType)
    kind = TensorProto.DOUBLE if is_double else TensorProto.FLOAT
    results = {label: g("Gather", values, column), output: g("Cast", proba, to=kind)}

    container.initializers.extend(g.constants)
    container.nodes.extend(g.nodes)
    container.node_domain_version_pair_sets.add(("", OPSETS[""]))
    for variable, name in results.items():
        node = scope.get_unique_operator_name("Identity")
        container.add_node("Identity", name, variable.full_name, name=node)


def _member_scores(
    g: Graph, member: Member, inputs: list[Handle], container: Handle
) -> str:
    estimator, n_classes = convertible(member.estimator), len(member.beta)
    if member.kernel_width is not None:
        raise ValueError("A model on a precomputed kernel cannot be converted to ONNX.")
    names = [variable.full_name for variable in inputs]
    types = [(variable.raw_name, variable.type) for variable in inputs]
    is_table = len(inputs) > 1 or not isinstance(inputs[0].type, StringTensorType)
    if is_table and not _takes_columns(estimator):
        # Trees, for one, convert for float32 only.
        floats = [g("Cast", name, to=TensorProto.FLOAT) for name in names]
        width = sum(variable.type.shape[1] for variable in inputs)
        names = [g("Concat", *floats, axis=1)]
        types = [("X", FloatTensorType([None, width]))]

    prefix = f"{g.prefix}_{len(g.nodes)}_"
    converted = compose.add_prefix(_convert_alone(estimator, types), prefix)
    graph = converted.graph
    wanted = [each.name for each in graph.input]
    for name, target in zip(names, wanted, strict=True):
        g.nodes.append(helper.make_node("Identity", [name], [target], target))
    # A ZipMap would turn the table of scores into a list of dictionaries.
    zipped = [node.input[0] for node in graph.node if node.op_type == "ZipMap"]
    g.nodes.extend(node for node in graph.node if node.op_type != "ZipMap")
    g.constants.extend(graph.initializer)
    for opset in converted.opset_import:
        container.node_domain_version_pair_sets.add((opset.domain, opset.version))

    scores = g("Cast", [*zipped, graph.output[1].name][0], to=TensorProto.DOUBLE)
    if not member.has_margins_only:
        scores = g("Max", scores, 0)  # a forest's float32 votes can be just below 0
    elif n_classes == 2:  # the one margin comes alone, or beside its negative
        is_svm = any(node.op_type == "SVMClassifier" for node in graph.node)
        scores = g("Mul", g.column(scores, 0 if is_svm else -1), np.array([[0.0, 1.0]]))
    if member.intercepts is not None:
        scores = g.normalise(g("Mul", scores, np.exp(member.intercepts)), n_classes)
    order = member.class_order
    return scores if order is None else g("Gather", scores, np.array(order), axis=1)


def _convert_alone(estimator: Estimator, types: list[tuple[str, Handle]]) -> ModelProto:
    final = output_model(estimator)
    with Attempt() as attempt:
        converted = call(
            convert_sklearn, estimator, initial_types=types, target_opset=OPSETS
        )
        _route_missing_values(converted, list(_trees_of(estimator)))
        return converted
    raise conversion_failed(final, attempt.error) from attempt.error


def _trees_of(estimator: Estimator) -> Iterator[Any]:
    """Yield scikit-learn's decision trees, at any depth."""
    if hasattr(estimator, "tree_"):
        yield estimator.tree_
    inner = [link.part for link in links(estimator)]
    inner += [
        each.estimator for each in getattr(estimator, "calibrated_classifiers_", [])
    ]
    inner += list(getattr(estimator, "estimators_", []))
    for part in {id(each): each for each in inner}.values():
        yield from _trees_of(part)


def _route_missing_values(converted: ModelProto, trees: list[Any]) -> None:
    """Send a NaN the way that each tree does. skl2onnx sends all of them right."""
    for node in converted.graph.node if trees else ():
        if not node.op_type.startswith("TreeEnsemble"):
            continue
        lists = {each.name: each for each in node.attribute}
        tree_ids = np.array(lists["nodes_treeids"].ints)
        cuts = np.array(lists["nodes_values"].floats)
        goes_left = np.array(lists["nodes_missing_value_tracks_true"].ints)
        starts = np.flatnonzero(np.diff(tree_ids)) + 1
        for nodes in np.split(np.arange(len(cuts)), starts):
            # The graph does not say which estimator a tree came from, but its cuts do.
            matches = (each for each in trees if _has_cuts(each, cuts[nodes]))
            if tree := next(matches, None):
                goes_left[nodes] = tree.missing_go_to_left
                trees.remove(tree)
        lists["nodes_missing_value_tracks_true"].ints[:] = goes_left.tolist()


def _has_cuts(tree: Any, cuts: Floats) -> bool:
    if tree.node_count != len(cuts):
        return False
    is_cut = (tree.children_left >= 0) & np.isfinite(tree.threshold)
    return np.allclose(tree.threshold[is_cut], cuts[is_cut])


def conversion_failed(estimator: Estimator, error: object) -> ValueError:
    """Return the error that explains a converter's failure."""
    return ValueError(
        f"skl2onnx cannot convert {type(estimator).__name__}, or a step in front of "
        f"it, with these settings: {estimator!r:.300}\nIt failed with {error!r:.300}\n"
        "Use to_plain and the library's own export, or register a converter with "
        "skl2onnx.update_registered_converter."
    )


def convertible(estimator: Estimator) -> Estimator:
    """Strip what only matters in training, and make the boosters known to skl2onnx."""
    link = output_link(estimator)
    if link and isinstance(estimator, Pipeline):
        steps = [
            (name, step.estimator if isinstance(step, FrozenEstimator) else step)
            for name, step in link.transformers
        ]
        return Pipeline([*steps, (link.name, convertible(link.part))])
    if link and link.is_transparent:
        return convertible(link.part)
    if is_undercal(estimator):
        return estimator
    estimator = deepcopy(estimator)
    kind, adapter = type(estimator), adapter_for(estimator)
    if setting := adapter.onnx_obstacle():
        raise ValueError(
            f"The ONNX converter for {kind.__name__} cannot reproduce {setting}. Fit "
            "without it, or use to_plain and the library's own model file."
        )
    if converter := adapter.onnx_converter():
        options = {"nocl": [True, False], "zipmap": [True, False, "columns"]}
        alias, shapes = f"{kind.__module__}.{kind.__name__}", classifier_shapes
        update_registered_converter(kind, alias, shapes, converter, options=options)
    return estimator


def _takes_columns(estimator: Estimator) -> bool:
    """Tell whether the first step picks columns, and so needs them one by one."""
    first = [*transformers_of(estimator), output_model(estimator)][0]
    if isinstance(first, Pipeline):
        return _takes_columns(first)
    is_ours = is_undercal(estimator) or is_undercal(first)
    return is_ours or isinstance(first, ColumnTransformer)
