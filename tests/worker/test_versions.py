"""What a version covers, and that a worker runs no other than its own."""

from evenstep.plan.config import load_config
from evenstep.runtime.engine import Engine
from tests.support.calls import plan, series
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


def test_a_request_for_another_version_is_refused(tmp_path):
    _, old_job = version(tmp_path, 2)
    new, new_job = version(tmp_path, 3)
    with SteppedWorker(Engine([new])) as worker:
        for job in (old_job, new_job):
            worker.submit(job)
        assert scaled(worker.finish()) == ["pipeline_replaced", 3]
