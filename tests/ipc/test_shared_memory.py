import os
import sys

import pytest

from evenstep.ipc.shared_memory import Segment, SharedMemory, anonymous_file


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the file is on a disk")
def test_only_a_segment_takes_its_pages_before_they_are_used():
    size = 2**23
    table = SharedMemory(anonymous_file(size))
    segment = Segment(size)
    assert os.fstat(table.descriptor).st_blocks == 0
    assert 512 * os.fstat(segment.descriptor).st_blocks >= size
