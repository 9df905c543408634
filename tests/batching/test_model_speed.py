from evenstep.batching.model_speed import DISTRUST_S, ModelSpeed
from evenstep.core.batch import BatchShape

SMALL = BatchShape(series=1, cells=100, rows=1)


def test_a_model_is_quick_only_for_sizes_that_its_last_batch_vouches_for():
    speed = ModelSpeed()
    assert not speed.is_quick(SMALL, 0)
    speed.record(SMALL, 0, 0.001)
    assert speed.is_quick(BatchShape(series=4, cells=400, rows=4), 1)
    assert not any(speed.is_quick(SMALL._replace(**{count: 1000}), 1) for count in ("series", "cells", "rows"))
    speed.record(SMALL, 1, 1.02)
    assert not speed.is_quick(SMALL, 2)
    speed.record(SMALL, 2, 2.001)
    assert speed.is_quick(SMALL, 3)


def test_a_model_that_stalls_on_some_data_is_not_trusted_for_a_while():
    speed = ModelSpeed()
    speed.record(SMALL, 0, 0.001)
    speed.record(SMALL, 1, 2)
    speed.record(SMALL, 3, 3.001)
    assert (speed.is_quick(SMALL, 4), speed.is_quick(SMALL, 2 + DISTRUST_S)) == (False, True)
