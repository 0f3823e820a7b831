"""Recorders that start before any NFS module. This comes first in a boot with `--nfs no`."""

import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from stalls.disguises import edited_btf
from stalls.harness import Run, sh
from stalls.programs import PROJECT
from stalls.scenarios import SCENARIOS
from support import USUAL_NOTES, Watch, near, other_notes, own_losses, report_of

FLAGS = "--slow", "2s", "--after", "1s", "--comm"


@pytest.fixture(scope="module")
def watches():
    assert not Path("/sys/module/sunrpc").exists()
    with ExitStack() as undo:
        plain, stopped = Watch(undo, *FLAGS, "victim"), Watch(undo, *FLAGS, "stuck")
        # As on a kernel whose RPC types come only with their modules.
        with ExitStack() as until_started:
            with edited_btf(until_started) as btf:
                btf.hide("rpc_task", "nfs_client")
            typeless = Watch(undo, *FLAGS, "victim")
        stopped.process.send_signal(signal.SIGSTOP)
        sh(PROJECT / "scripts/lab/start-nfs")
        yield plain, typeless, stopped


def incident_of(watch):
    watch.until_said("Saved")
    assert watch.stop() == 0
    (capture,) = watch.captures()
    report = report_of(capture)
    assert not own_losses(report) and other_notes(report) == USUAL_NOTES
    return report


def test_they_gain_the_whole_picture(watches, undo):
    run = Run("lease-recovery", "4.1", ["echo", "Tracing"], undo)
    SCENARIOS["lease-recovery"][0](run)
    for watch in watches[:2]:
        report = incident_of(watch)
        (seen,) = (each for each in report["slow_opens"] if each["task"] == "victim")
        assert seen["duration_ns"] == near(run.calls()[0]["wall_ns"], 0.05)
        assert seen["file"].endswith("/style.css") and seen["server"] == "127.0.0.1"
        assert seen["waits"][-1]["rpc"]["op"].startswith("OPEN")
        assert any(each["change"] == "recovery" for each in seen["events"])
        (manager,) = report["causes"][0]["chain"]
        assert manager["task"] == "127.0.0.1-manager" and "lease-expired" in manager["reasons"]


def test_a_task_that_blocked_before_the_modules_were_read_has_its_rpc(watches, lab):
    (path,) = lab.mount("page")
    stuck = lab.task("stuck", path.read_bytes)
    lab.kill_server()
    lab.undo.callback(stuck.kill)
    stuck.release_until_in("rpc_wait_bit_killable")
    watches[2].process.send_signal(signal.SIGCONT)
    report = incident_of(watches[2])
    assert (report["causes"][0]["id"], report["unfinished_waits"]) == ("rpc-wait", 1)
    (seen,) = report["slow_opens"]
    assert seen["waits"][-1]["rpc"]["op"] == "OPEN"
