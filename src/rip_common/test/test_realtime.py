import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rip_common.realtime import give_way_to_ports

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
SCHEDULING = Path("/proc/thread-self/sched")


@pytest.mark.skipif(KERNEL < (6, 12) or not SCHEDULING.exists(), reason="it has no custom slices")
def test_a_thread_that_gives_way_gets_a_longer_slice_and_keeps_its_niceness():
    def slice_ns():
        return int(re.search(r"se\.slice\s*:\s*(\d+)", SCHEDULING.read_text())[1])

    def in_a_thread():
        niceness = os.nice(3)
        give_way_to_ports()
        return slice_ns(), os.nice(0) - niceness

    with ThreadPoolExecutor(1) as thread:
        longer_ns, change = thread.submit(in_a_thread).result()
    assert longer_ns > slice_ns()
    assert change == 0
