import signal
from contextlib import ExitStack

import pytest

from stalls.harness import Run
from stalls.programs import Workload

pytest.register_assert_rewrite("support")
# Children must not inherit "ignored", as they would from a background job.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def undo():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def lab(undo):
    """Mounts NFS 4.1 and injects faults, all undone after the test."""
    return Run("test", "4.1", [], undo)


@pytest.fixture
def start(undo):
    """Starts a workload, which is killed after the test."""

    def start(*arguments, **options):
        workload = Workload(*arguments, **options)
        undo.callback(workload.kill)
        return workload

    return start
