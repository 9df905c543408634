"""An XGBoost `Booster`.

A file records whether one of XGBoost's scikit-learn estimators saved it. If so, the predictions are that estimator's:
they stop at its best iteration, and a classifier's `predict` gives classes.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from evenstep.core.arrays import Array
from evenstep.core.threads import usable_cores
from evenstep.models.tabular.estimators import estimator_scorer
from evenstep.models.tabular.scorer import (
    PICKLE_SUFFIXES,
    Scorer,
    no_such_method,
    trained_on_categories,
    unpickle,
    unreadable,
    with_both_classes,
)

_CLASSIFYING = ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax")


def load_scorer(path: Path, method: str) -> Scorer:
    model = unpickle(path) if path.suffix.lower() in PICKLE_SUFFIXES else _read_model_file(path)
    return _booster_scorer(model, method) if isinstance(model, xgboost.Booster) else estimator_scorer(model, method)


def _read_model_file(path: Path) -> Any:
    try:
        # From bytes, XGBoost tells the format by the content and not by the name.
        contents = bytearray(path.read_bytes())
        if not contents:  # it would abort the process
            raise ValueError("it is empty")
        return xgboost.Booster(model_file=contents)
    except ValueError as error:
        raise unreadable(path, "the JSON or UBJSON that XGBoost's save_model writes", error) from error


def _booster_scorer(booster: Any, method: str) -> Scorer:
    if "c" in (booster.feature_types or ()):
        raise trained_on_categories()
    booster.set_param({"device": "cpu", "nthread": usable_cores()})
    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    if method == "predict_proba" and objective not in _CLASSIFYING:
        raise no_such_method(method, f"a model with the objective {objective}")
    is_linear = learner["gradient_booster"]["name"] == "gblinear"
    estimator = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    best = booster.attr("best_iteration")
    iterations = (0, int(best) + 1 if estimator and best and not is_linear else 0)

    def predict(rows: Array, *, margin: bool = False) -> Array:
        if is_linear:  # it has no prediction in place
            return booster.predict(xgboost.DMatrix(rows), output_margin=margin, validate_features=False)
        kind = "margin" if margin else "value"
        return booster.inplace_predict(rows, iteration_range=iterations, predict_type=kind, validate_features=False)

    def score(rows: Array) -> Array:
        if method == "decision_function":
            return predict(rows, margin=True)
        if method == "predict_proba" and objective == "multi:softmax":
            return _softmax(predict(rows, margin=True))
        result = predict(rows)
        if method == "predict_proba":
            return with_both_classes(result)
        if estimator != "classifier" or objective == "multi:softmax":
            return result
        return result.argmax(axis=1) if objective == "multi:softprob" else result > 0.5

    return Scorer(score, booster.num_features(), booster.feature_names or [])


def _softmax(margins: Array) -> Array:
    weights = np.exp(margins - margins.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
