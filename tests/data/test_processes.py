import os
import time

import pytest

from kanident.data.limits import check_runs
from kanident.data.processes import ChildLostError, Processes
from kanident.schema.errors import RecordError


def test_a_child_outlives_its_errors_and_is_replaced_when_lost():
    children = Processes()
    first = children.call(60, os.getpid)
    assert first != os.getpid()
    with pytest.raises(RecordError, match="runs"):
        children.call(60, check_runs, 10**6)
    with pytest.raises(ChildProcessError, match="ZeroDivisionError"):
        children.call(60, divmod, 1, 0)
    assert children.call(60, os.getpid) == first
    with pytest.raises(ChildLostError):
        children.call(0.1, time.sleep, 60)
    assert children.call(60, os.getpid) != first
