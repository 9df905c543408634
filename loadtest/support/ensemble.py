"""statsforecast's ensemble: the median of AutoETS, DynamicOptimizedTheta and AutoCES."""

import time

import numpy as np

from loadtest.support.competitions import Competition


def forecast(competition: Competition) -> tuple[np.ndarray, float]:
    """[1, series, horizon], and the CPU seconds. Where a model fails, seasonal naive stands in for it."""
    from statsforecast.models import AutoCES, AutoETS, DynamicOptimizedTheta, SeasonalNaive

    def by_model(model: type, history: np.ndarray) -> np.ndarray:
        try:
            return model(season_length=competition.season).forecast(history, competition.horizon)["mean"]
        except Exception:  # AutoCES raises nothing narrower
            return SeasonalNaive(competition.season).forecast(history, competition.horizon)["mean"]

    began = time.process_time()
    models = (AutoETS, DynamicOptimizedTheta, AutoCES)
    forecasts = [[by_model(model, history) for history in competition.histories] for model in models]
    return np.median(forecasts, axis=0, keepdims=True), time.process_time() - began
