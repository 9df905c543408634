"""Estimators with scikit-learn's interface, from a skops file or a pickle."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evenstep.core.arrays import Array
from evenstep.errors import ModelError, SetupError, quote
from evenstep.models.model import needing
from evenstep.models.tabular.scorer import Scorer, no_such_method, trained_on_categories, unreadable

# Every forest holds one of these. They run no code, but skops leaves them out as it cannot check their indexes.
_TREES = ("sklearn.tree._tree.Tree", "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor")


def load_skops(path: Path, trusted: Sequence[str]) -> Any:
    with needing("a skops file", "sklearn"):
        import skops.io
    try:
        types = skops.io.get_untrusted_types(file=path)
        unknown = [name for name in types if name not in (*trusted, *_TREES)]
        if not unknown:
            return skops.io.load(path, trusted=types)
    except Exception as error:
        raise unreadable(path, "a skops file", error) from error
    raise SetupError(
        f"model.trusted: {path} holds types that skops does not vouch for; "
        f"if you expect them, set trusted = {[*trusted, *unknown]}"
    )


def estimator_scorer(estimator: Any, method: str) -> Scorer:
    function = getattr(estimator, method, None)
    if not callable(function):
        raise no_such_method(method, f"this {type(estimator).__name__}")
    if hasattr(estimator, "get_booster") and "c" in (estimator.get_booster().feature_types or ()):
        raise trained_on_categories()
    names = list(map(str, getattr(estimator, "feature_names_in_", ())))
    if names:  # it was fitted on a frame, and may select columns by name
        with needing("a model that was fitted on a frame", "sklearn"):
            import pandas as pd
        columns = pd.Index(names)

    def score(rows: Array) -> Array:
        result = np.asarray(function(pd.DataFrame(rows, columns=columns, copy=False) if names else rows))
        try:
            return result.astype(np.float64, copy=False)
        except ValueError:
            raise ModelError(
                f'the model gave labels such as {quote(str(result.flat[0]))}, not numbers; set method = "predict_proba"'
            ) from None

    return Scorer(score, getattr(estimator, "n_features_in_", None), names)
