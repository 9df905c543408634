"""A request's whole path but HTTP and the queue, in this process."""

import json
import os
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest

from evenstep.core.limits import Limits
from evenstep.core.readings import Faults
from evenstep.errors import EvenstepError
from evenstep.formats.media import Media, body_format, decode, encode
from evenstep.local.engine import local_engine
from evenstep.plan.job import plan_job
from evenstep.plan.query import make_query

START_S = 1_736_157_600  # 2025-01-06T10:00:00Z
PUBLIC = Path(os.environ.get("EVENSTEP_PUBLIC_DATA", Path(__file__).parents[3] / "shared"))
LIMITS = Limits()


def public_file(name):
    if not (PUBLIC / name).exists():
        pytest.skip(f"the public data is absent: {name}")
    return PUBLIC / name


def plan(body, query="", *, media=None, encoding="", pipeline="preprocess", config=None, limits=LIMITS):
    """Text is CSV, and a dict or list is JSON, unless `media` says otherwise."""
    media = media or (Media.JSON if isinstance(body, dict | list) else Media.CSV)
    body = json.dumps(body) if isinstance(body, dict | list) else body
    chosen = local_engine(config, "cpu").config.pipeline(pipeline)
    resolved = make_query(chosen, dict(parse_qsl(query, keep_blank_values=True)))
    faults = Faults(resolved.options.on_error == "skip")
    body = body.encode() if isinstance(body, str) else body
    return plan_job(
        decode(body, body_format(media, encoding), resolved.options, limits, faults), resolved, limits, faults
    )


def reply(body, query="", *, accept=Media.JSON, device="cpu", **request):
    job = plan(body, query, **request)
    result = local_engine(request.get("config"), device).run(job)
    return b"".join(encode(result, accept, job.query.options.time_format))


def flatten(document):
    return {s["id"]: {"step": s["step"], "timestamps": s["timestamps"], **s["columns"]} for s in document["series"]}


def run(body, query="", **request):
    """{id: {"step", "timestamps", and each column}}"""
    return flatten(json.loads(reply(body, query, **request)))


def only(body, query="", **request):
    (result,) = run(body, query, **request).values()
    return result


def refusal(body, query="", *, status=422, **request):
    with pytest.raises(EvenstepError) as caught:
        reply(body, query, **request)
    assert caught.value.status == status, caught.value
    return str(caught.value)


def series(values, timestamps=None, id="a"):
    """One reading a minute unless told otherwise."""
    length = len(next(iter(values.values())) if isinstance(values, dict) else values)
    values = values.tolist() if isinstance(values, np.ndarray) else values
    timestamps = [START_S + 60 * i for i in range(length)] if timestamps is None else timestamps
    return {"id": id, "timestamps": timestamps, "values": values}


def floats(values):
    return np.array(values, float)
