import json
from pathlib import Path

import pytest

from support import run_tool


@pytest.fixture
def still_answers(lab):
    """Checks that `now` and `explain` find a task behind a dead server, without BPF."""

    def still_answers():
        (path,) = lab.mount("page")
        stuck = lab.task("stuck", path.read_bytes)
        lab.kill_server()
        lab.undo.callback(stuck.kill)
        stuck.release_until_in("rpc_wait_bit_killable")
        report = json.loads(run_tool("now", "--format", "json").stdout)
        assert [(task["pid"], task["cause"]) for task in report["tasks"]] == [
            (stuck.pid, "rpc-wait")
        ]
        assert "/proc" in report["notes"][0]
        stack = Path(f"/proc/{stuck.pid}/stack").read_text()
        assert "rpc-wait" in run_tool("explain", input=stack).stdout

    return still_answers
