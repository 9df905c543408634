"""The `sklearn`, `lightgbm` and `xgboost` kinds."""

import zipfile
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from evenstep.core.arrays import Array
from evenstep.core.names import fold
from evenstep.errors import SetupError, quote
from evenstep.kernels.device import Device
from evenstep.models.model import needing
from evenstep.models.tabular.estimators import estimator_scorer, load_skops
from evenstep.models.tabular.scorer import Scorer, unpickle
from evenstep.models.user import FileSpec, Predict


class TabularSpec(FileSpec):
    """A model that takes a window as one row of features: the oldest cell's inputs, then the next cell's."""

    # Float32 would round a feature across the split that the model learnt from float64.
    dtype: ClassVar = np.float64
    trial_advice: ClassVar = ""

    method: Literal["predict", "predict_proba", "decision_function", "score_samples"] = "predict"

    def wants_gpu(self, *, insisted: bool) -> bool:
        return False

    def _load(self, device: Device) -> Predict:
        scorer = self._load_scorer(self._existing_path())
        self._check_features(scorer)
        gives_second_class = self.method == "predict_proba" and len(self.outputs) == 1

        def predict(windows: Array, _: tuple[int, ...]) -> Array:
            result = scorer.score(windows.reshape(len(windows), -1))
            return result[:, 1] if gives_second_class and result.shape[1:] == (2,) else result

        return predict

    @abstractmethod
    def _load_scorer(self, path: Path) -> Scorer: ...

    def _check_features(self, scorer: Scorer) -> None:
        count = self.window * len(self.inputs)
        if scorer.feature_count not in (None, count):
            raise SetupError(
                f"model.inputs: the model was trained on {scorer.feature_count} features, but a window of "
                f"{self.window} with {len(self.inputs)} inputs gives {count}"
            )
        if self.window > 1:
            return
        trained = list(map(_comparable, scorer.feature_names))
        for name, trained_name in zip(self.inputs, trained, strict=False):
            if _comparable(name) != trained_name and _comparable(name) in trained:
                raise SetupError(
                    f"model.inputs: {quote(name)} is out of place; the model was trained on {scorer.feature_names}"
                )


def _comparable(name: str) -> str:
    return fold(name).replace(" ", "_")  # as LightGBM saves it


class SklearnSpec(TabularSpec):
    """A scikit-learn estimator or pipeline, in a skops file or a pickle."""

    trusted: tuple[str, ...] = ()
    """The types that a skops file may hold, beyond those that skops vouches for."""

    def _load_scorer(self, path: Path) -> Scorer:
        with needing("a scikit-learn model", "sklearn"):
            import sklearn  # noqa: F401
        # A file that is named as safe is never unpickled.
        is_skops = path.suffix.lower() == ".skops" or zipfile.is_zipfile(path)
        return estimator_scorer(load_skops(path, self.trusted) if is_skops else unpickle(path), self.method)


class BoosterSpec(TabularSpec):
    """A gradient-boosting library's model. `decision_function` gives its raw scores."""

    method: Literal["predict", "predict_proba", "decision_function"] = "predict"


class LightgbmSpec(BoosterSpec):
    """A LightGBM model, in its text format or a pickle."""

    def _load_scorer(self, path: Path) -> Scorer:
        with needing("a LightGBM model", "lightgbm"):
            from evenstep.models.tabular.lightgbm_booster import load_scorer
        return load_scorer(path, self.method)


class XgboostSpec(BoosterSpec):
    """An XGBoost model, in its JSON or UBJSON format or a pickle."""

    def _load_scorer(self, path: Path) -> Scorer:
        with needing("an XGBoost model", "xgboost"):
            from evenstep.models.tabular.xgboost_booster import load_scorer
        return load_scorer(path, self.method)
