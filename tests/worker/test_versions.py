"""Pipelines are added to, replaced in and removed from a worker that has requests queued."""

import gc
import weakref

from evenstep.plan.config import load_config
from evenstep.runtime.engine import Engine
from tests.support.calls import plan, series
from tests.support.metrics import scrape
from tests.support.stepped_worker import SteppedWorker

CONFIG = """[pipelines.scaled]
model = { kind = "python", entry = "model:predict", window = 1, inputs = ["value"], outputs = ["scaled"] }"""


def version(folder, factor):
    """The pipeline with this model on disk, and a job for it."""
    (folder / "c.toml").write_text(CONFIG)
    (folder / "model.py").write_text(f"def predict(windows):\n    return {factor} * windows[:, -1]")
    return load_config(folder / "c.toml").pipeline("scaled"), plan(
        series([1]), pipeline="scaled", config=folder / "c.toml"
    )


def scaled(answers):
    return [answer.code if isinstance(answer, Exception) else answer["scaled"].item() for answer in answers.values()]


def test_a_version_follows_the_settings_and_the_models_files_and_nothing_else(tmp_path):
    (other := tmp_path / "elsewhere").mkdir()
    versions = [version(*each)[0].version for each in ((tmp_path, 2), (other, 2), (tmp_path, 3))]
    (other / "c.toml").write_text(CONFIG + "\nfill = 'zero'")
    versions.append(load_config(other / "c.toml").pipeline("scaled").version)
    assert (versions[0] == versions[1], len(set(versions))) == (True, 3)


def test_each_request_runs_on_its_own_version_and_a_removed_one_is_freed(tmp_path):
    old, old_job = version(tmp_path, 2)
    engine = Engine([old])
    with SteppedWorker(engine) as worker:
        worker.submit(old_job)
        assert scaled(worker.finish()) == [2]
        old_model = weakref.ref(engine._model(old_job.layout.recipe, "cpu"))

        new, new_job = version(tmp_path, 3)
        engine.add(new)
        for job in (old_job, new_job, old_job, new_job):
            worker.submit(job)
        assert scaled(worker.finish()) == [2, 2, 2, 3, 3]
        assert scrape(worker.metrics)("batches_total", pipeline="scaled") == 3

        for job in (old_job, old_job, new_job):
            worker.submit(job)
        engine.remove(old)
        assert scaled(worker.finish())[5:] == ["pipeline_replaced", "pipeline_replaced", 3]
    gc.collect()
    assert old_model() is None
