"""The main job, by the usual binary or by each that OFFWAKE_BINARIES names."""

import os

import pytest

from stalls.programs import TOOL
from support import near, own_losses, stalled


@pytest.mark.parametrize("tool", os.environ.get("OFFWAKE_BINARIES", TOOL).split())
@pytest.mark.parametrize(
    ("scenario", "cause", "waker"),
    [
        ("lease-recovery", "state-recovery", "127.0.0.1-manager"),
        ("dead-server", "rpc-wait", "[still blocked]"),
    ],
)
def test_the_verdict_the_time_and_the_whole_stack(tool, scenario, cause, waker):
    trace = stalled(scenario, tool=tool)
    assert trace.json["causes"][0]["id"] == cause and not own_losses(trace.json)
    assert trace.lines[-1].waker == waker
    (seen,), wall_ns = trace.json["slow_opens"], trace.truth["calls"][0]["wall_ns"]
    assert seen["duration_ns"] == near(wall_ns or trace.json["window_ns"], 0.05)
    assert seen["waits"][-1]["rpc"]["op"].startswith("OPEN")
    assert trace.lines[-1].blocked[0] == "_start" and "Py_BytesMain" in trace.lines[-1].blocked
