"""What each library's loader gives, and what the loaders share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evenstep.core.arrays import Array
from evenstep.errors import SetupError
from evenstep.models.model import needing

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


class Scorer(NamedTuple):
    """One method of a loaded model, and what the model records of its features."""

    score: Callable[[Array], Array]
    """From float64 [rows, features]."""
    feature_count: int | None
    feature_names: list[str]
    """Empty if it was fitted on an array."""


def unpickle(path: Path) -> Any:
    with needing("a pickled model", "sklearn"):
        import joblib
    try:
        return joblib.load(path)  # it reads plain pickles too
    except Exception as error:
        raise unreadable(path, "a pickle", error) from error


def unreadable(path: Path, expected: str, error: Exception) -> SetupError:
    cause = str(error).strip().partition("\n")[0][:300]  # XGBoost appends a stack trace
    return SetupError(f"model.path: {path} cannot be loaded as {expected}: {type(error).__name__}: {cause}")


def no_such_method(method: str, model: str) -> SetupError:
    return SetupError(f"model.method: {model} has no {method}")


def trained_on_categories() -> SetupError:
    """Such a model knows a category by its position in the training frame, which is not its value."""
    return SetupError(
        "model.path: the model was trained on a column of type category, and would take its values for other "
        "categories; train it on the numbers that transform gives"
    )


def with_both_classes(probabilities: Array) -> Array:
    """A booster gives only the second of two classes. scikit-learn's `predict_proba` gives both."""
    return probabilities if probabilities.ndim > 1 else np.column_stack([1 - probabilities, probabilities])
