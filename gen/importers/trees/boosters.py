"""XGBoost's and LightGBM's models, read from what they save, without those libraries."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from netlathe.gen.importers.refusal import Refusal
from netlathe.gen.importers.tracing.forms import Forms
from netlathe.gen.importers.trees import ensemble, ubjson
from netlathe.reference.arrays import Floats
from netlathe.reference.models.trees import LEAF, Link, Nodes


@dataclass(frozen=True)
class Booster:
    nodes: Nodes
    bias: Floats
    link: Link
    classifies: bool
    features: int
    names: list[str]  # of the features, if they are the user's

    def scores(self, x: Forms) -> Forms:
        return ensemble.linked(ensemble.tree_sums(self.nodes, x).plus(self.bias), self.link)


def _objective(name: str, known: dict[str, tuple[Link, bool]]) -> tuple[Link, bool]:
    if name not in known:
        raise Refusal(f"its objective, {name}, is not supported", f"Train it with one of {', '.join(known)}.")
    return known[name]


def _each(names: str, link: Link, classifies: bool = False) -> dict[str, tuple[Link, bool]]:
    return dict.fromkeys(names.split(), (link, classifies))


_XGBOOST = (
    _each("reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror reg:absoluteerror", "none")
    | _each("reg:quantileerror rank:pairwise rank:ndcg rank:map", "none")
    | _each("count:poisson reg:gamma reg:tweedie survival:cox survival:aft", "exp")
    | _each("reg:logistic", "sigmoid")
    | _each("binary:logistic", "sigmoid", True)
    | _each("binary:hinge", "none", True)
    | _each("multi:softprob multi:softmax", "softmax", True)
)
_LIGHTGBM = (
    _each("regression regression_l1 huber fair quantile mape lambdarank rank_xendcg", "none")
    | _each("poisson gamma tweedie", "exp")
    | _each("cross_entropy", "sigmoid")
    | _each("binary multiclassova", "sigmoid", True)
    | _each("multiclass", "softmax", True)
)


def _xgboost_tree(tree: Any, output: int, outputs: int, weight: float) -> Nodes:
    if np.any(tree.get("split_type", ())):
        raise ensemble.refuse_categories()
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise Refusal("its leaves hold vectors", 'Train it with multi_strategy="one_output_per_tree".')
    numbers = np.asarray(tree["split_conditions"], dtype=np.float32)  # a leaf's is its value
    is_leaf = np.asarray(tree["left_children"]) < 0
    return ensemble.one_tree(
        np.where(is_leaf, LEAF, tree["split_indices"]),
        ensemble.in_single_precision(numbers, inclusive=False),
        tree["left_children"],
        tree["right_children"],
        ensemble.for_output(numbers * is_leaf * weight, output, outputs),
    )


def read_xgboost(content: bytes, stops_early: bool | None = None) -> Booster:
    """`stops_early` leaves out the rounds after the best, as the scikit-learn interface does and a Booster does not."""
    is_binary = content[1:2] in (b"L", b"l", b"I", b"U", b"i")
    learner = (ubjson.decode(content) if is_binary else msgspec.json.decode(content))["learner"]
    settings, booster, notes = (
        learner["learner_model_param"],
        learner["gradient_booster"],
        learner["attributes"],
    )
    if booster["name"] == "gblinear":
        raise Refusal(
            "it is a linear booster, not trees", "Fit a linear model of scikit-learn, and pass that."
        )
    link, classifies = _objective(learner["objective"]["name"], _XGBOOST)
    model, targets = booster.get("gbtree", booster)["model"], int(settings.get("num_target", 1))
    if classifies and targets > 1:
        raise Refusal("it gives each row several labels", "Fit it to one column of classes.")
    outputs, trees = max(int(settings["num_class"]), targets), model["trees"]
    if "best_iteration" in notes and ("scikit_learn" in notes if stops_early is None else stops_early):
        a_round = outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
        trees = trees[: (int(notes["best_iteration"]) + 1) * a_round]
    ensemble.check_count(sum(len(tree["left_children"]) for tree in trees), outputs)
    weights = booster.get("weight_drop", np.ones(len(trees)))
    parts = [_xgboost_tree(t, int(model["tree_info"][n]), outputs, weights[n]) for n, t in enumerate(trees)]
    start = np.array(settings["base_score"].strip("[]").split(","), dtype=np.float32).astype(np.float64)
    bias = np.log(start / (1 - start)) if link == "sigmoid" else np.log(start) if link == "exp" else start
    names = list(learner.get("feature_names", ()))
    return Booster(ensemble.together(parts), bias, link, classifies, int(settings["num_feature"]), names)


def _lightgbm_tree(fields: dict[str, str], output: int, outputs: int, gain: float) -> Nodes:
    def numbers(key: str, kind: type = np.intp) -> np.ndarray:
        return np.array(fields.get(key, "").split(), dtype=kind)

    kinds, leaves = numbers("decision_type"), numbers("leaf_value", np.float64)
    if (kinds & 1).any():
        raise ensemble.refuse_categories()
    if (kinds >> 2 & 3 == 1).any():
        raise Refusal("it takes zeros for missing values", "Train it without zero_as_missing.")
    if fields.get("is_linear", "0") != "0":
        raise Refusal("its leaves are linear models", "Train it without linear_tree.")

    def branches(key: str) -> np.ndarray:
        # A leaf is given as the complement of its number, and goes after the splits here.
        given = numbers(key)
        return np.append(np.where(given < 0, len(kinds) + ~given, given), [0] * len(leaves))

    return ensemble.one_tree(
        np.append(numbers("split_feature"), [LEAF] * len(leaves)),
        np.append(numbers("threshold", np.float64), 0 * leaves),
        branches("left_child"),
        branches("right_child"),
        ensemble.for_output(np.append(np.zeros(len(kinds)), gain * leaves), output, outputs),
    )


def are_made_up(names: Iterable[str]) -> bool:
    """LightGBM names the columns of a plain array itself."""
    return all(re.fullmatch(r"Column_\d+", each) for each in names)


def read_lightgbm(text: str) -> Booster:
    body, ended, _ = text.partition("end of trees")
    if not ended:
        raise ValueError("it is cut short")
    head, *trees = (
        dict(line.strip().partition("=")[::2] for line in block.splitlines())
        for block in re.split(r"\nTree=\d+", body)
    )
    name, *settings = head.get("objective", "custom").split()
    link, classifies = _objective(f"{name} with reg_sqrt" if "sqrt" in settings else name, _LIGHTGBM)
    outputs = int(head["num_tree_per_iteration"])
    ensemble.check_count(sum(2 * int(tree["num_leaves"]) - 1 for tree in trees), outputs)
    gain = float(dict(each.split(":") for each in settings).get("sigmoid", 1))
    gain /= len(trees) / outputs if "average_output" in head else 1
    parts = [_lightgbm_tree(tree, n % outputs, outputs, gain) for n, tree in enumerate(trees)]
    names = head["feature_names"].split(" ")
    features = int(head["max_feature_idx"]) + 1
    return Booster(
        ensemble.together(parts),
        np.zeros(outputs),
        link,
        classifies,
        features,
        [] if are_made_up(names) else names,
    )


def of_object(source: Any) -> Booster:
    """A Booster of either library, or an estimator that holds one."""
    if type(source).__module__.startswith("lightgbm."):
        return read_lightgbm(getattr(source, "booster_", source).model_to_string())
    if not hasattr(source, "get_booster"):
        return read_xgboost(bytes(source.save_raw("ubj")), stops_early=False)
    if not np.isnan(source.missing):
        raise Refusal(
            f"it takes {source.missing:g} for a missing value", "Fill those cells before the model."
        )
    return read_xgboost(bytes(source.get_booster().save_raw("ubj")), stops_early=True)
