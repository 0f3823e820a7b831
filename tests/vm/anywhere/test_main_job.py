"""The main job, by each binary that OFFWAKE_BINARIES names: arm64's, or those of cargo install."""

import os

import pytest

from support import near, stalled


@pytest.mark.parametrize("tool", os.environ["OFFWAKE_BINARIES"].split())
@pytest.mark.parametrize(
    ("scenario", "cause"), [("lease-recovery", "state-recovery"), ("dead-server", "rpc-wait")]
)
def test_the_verdict_the_time_and_the_whole_stack(tool, scenario, cause):
    trace = stalled(scenario, tool=tool)
    assert trace.json["causes"][0]["id"] == cause and trace.json["losses"] == {}
    (seen,), wall_ns = trace.json["slow_opens"], trace.truth["calls"][0]["wall_ns"]
    assert seen["duration_ns"] == near(wall_ns or trace.json["window_ns"], 0.05)
    assert seen["waits"][-1]["rpc"]["op"].startswith("OPEN")
    assert trace.lines[-1].blocked[0] == "_start" and "Py_BytesMain" in trace.lines[-1].blocked
