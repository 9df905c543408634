"""A LightGBM `Booster`."""

from pathlib import Path
from typing import Any

import lightgbm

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

_CLASSIFYING = ("binary", "multiclass", "multiclassova", "cross_entropy")
_ROWS_PER_THREAD = 256  # with fewer, waking a thread costs more than it saves


def load_scorer(path: Path, method: str) -> Scorer:
    model = unpickle(path) if path.suffix.lower() in PICKLE_SUFFIXES else _read_text_file(path)
    return _booster_scorer(model, method) if isinstance(model, lightgbm.Booster) else estimator_scorer(model, method)


def _read_text_file(path: Path) -> Any:
    try:
        text = path.read_text("utf-8-sig")  # LightGBM's own reader fails on Windows line ends
        # It would abort the process on a file that is cut short within its trees.
        if "\nend of parameters\n" not in text:
            raise ValueError("it is cut short, or of another format")
        return lightgbm.Booster(model_str=text)
    except (ValueError, lightgbm.basic.LightGBMError) as error:
        raise unreadable(path, "the text that LightGBM's save_model writes", error) from error


def _booster_scorer(booster: Any, method: str) -> Scorer:
    if any(list(each) != list(range(len(each))) for each in booster.pandas_categorical or ()):
        raise trained_on_categories()
    objective = booster.dump_model(num_iteration=1).get("objective", "custom").partition(" ")[0]
    if method == "predict_proba" and objective not in _CLASSIFYING:
        raise no_such_method(method, f"a model with the objective {objective}")

    def score(rows: Array) -> Array:
        threads = min(1 + len(rows) // _ROWS_PER_THREAD, usable_cores())
        result = booster.predict(rows, raw_score=method == "decision_function", num_threads=threads)
        return with_both_classes(result) if method == "predict_proba" else result

    return Scorer(score, booster.num_feature(), booster.feature_name())
