"""FastAPI with pandas, a request at a time: the code that most people have, on uvicorn at its fastest."""

import multiprocessing
import socket
from functools import partial

import numpy as np
import orjson
import pandas as pd
import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel

from loadtest.peers.batched import HORIZON, LEVELS, THRESHOLD, Chronos
from loadtest.peers.setup import Setup, announce_ready

SETUP = Setup.current()
_JSON = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z


class Series(BaseModel):
    """One series of a request."""

    id: str
    timestamps: list[str]
    values: list[float]


class Body(BaseModel):
    """A request's body."""

    series: list[Series]


def outliers(means: pd.Series) -> tuple[pd.DatetimeIndex, dict]:
    value = means.interpolate()
    imputed = means.isna()
    score = ((value - value.mean()) / value.std()).abs().fillna(0)
    flags = (score > THRESHOLD) & ~imputed
    return means.index, {"value": value, "value_imputed": imputed, "value_score": score, "value_anomaly": flags}


def forecast(chronos: Chronos, means: pd.Series) -> tuple[pd.DatetimeIndex, dict]:
    future = pd.date_range(means.index[-1], periods=HORIZON + 1, freq="1min")[1:]
    return future, dict(zip(LEVELS, chronos.quantiles([means.to_numpy()])[0].T.copy(), strict=True))


def serve() -> None:
    app = FastAPI()
    model = partial(forecast, Chronos(SETUP.model, SETUP.device)) if SETUP.model else outliers

    @app.post(SETUP.path)
    async def run(body: Body) -> Response:  # async, since a thread would only add a hand-over
        replies = []
        for series in body.series:
            readings = pd.Series(series.values, pd.to_datetime(series.timestamps, format="ISO8601", utc=True))
            times, columns = model(readings.resample("1min").mean())
            arrays = {name: np.asarray(column) for name, column in columns.items()}
            replies.append({"id": series.id, "step": "1min", "timestamps": times.values, "columns": arrays})
        return Response(orjson.dumps({"series": replies}, option=_JSON), media_type="application/json")

    # A socket each, because uvicorn's own workers share one and take connections unevenly.
    listener = socket.create_server(("127.0.0.1", SETUP.port), reuse_port=True, backlog=4096)
    announce_ready()
    uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False)).run([listener])


if __name__ == "__main__":
    for _ in range(SETUP.tuning.workers - 1):
        multiprocessing.Process(target=serve).start()
    serve()
