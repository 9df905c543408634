import numpy as np

from evenstep.metrics.exposition import exposition
from evenstep.metrics.shared import SharedMetrics
from evenstep.metrics.table import SUPERVISOR_ROW
from loadtest.support.service import Metrics


def metrics_for(rows, pipelines=()):
    """The supervisor's view of new metrics for one front end, and then that of each of these rows."""
    memory = np.zeros(SharedMetrics.size(1, len(pipelines)), np.uint8)
    views = [SharedMetrics(memory, 1, row) for row in (SUPERVISOR_ROW, *rows)]
    views[0].set_pipelines(pipelines)
    return views


def scrape(metrics):
    return Metrics(exposition(metrics, {}).decode())
