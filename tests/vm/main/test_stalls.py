"""Each known stall is reported with its length, its stack and its waker."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from stalls.harness import EXPORT, MOUNT, Tracer, until_blocked_in
from stalls.programs import PROJECT, TOOL, WORKLOADS
from support import (
    near,
    off_cpu_ns,
    own_losses,
    parse_folded,
    stalled,
    total_ns,
    tracing,
    versions,
)


@versions("4.1", full=["4.0", "4.2"])
def test_lease_recovery_is_ended_by_the_state_manager(vers):
    trace = stalled("lease-recovery", vers=vers)
    line = max(trace.having("nfs_wait_bit_killable"), key=lambda line: line.us)
    assert line.blocked.index("nfs4_atomic_open") < line.blocked.index("nfs_wait_bit_killable")
    assert line.blocked[-2:] == ("schedule", "__schedule")
    assert line.waker == "127.0.0.1-manager"
    assert "nfs4_run_state_manager" in line.waker_frames
    assert total_ns(trace.lines) == near(trace.victim_off_cpu_ns("openat"), 0.10)
    assert not own_losses(trace.json)


def test_no_stack_has_a_frame_of_the_tracer():
    for line in stalled("lease-recovery", vers="4.1").lines:
        kernel = line.blocked[line.blocked.index("entry_SYSCALL_64_after_hwframe") :]
        assert not re.search("bpf|trace|unknown", ";".join(kernel + line.waker_frames)), line
        assert line.waker_frames[0] == "try_to_wake_up"


@versions("4.0", "4.1", "4.2")
def test_slow_server_total_and_an_unselected_neighbour(vers, lab, start):
    lab.vers = vers
    *paths, other = lab.mount("a", "b", "c", "other")
    paths[0].stat()  # So that nfs4_file_open opens one, and nfs_atomic_open the others.
    lab.open_on_server(other)
    lab.prepare_victim(lambda: lab.open(*paths))
    neighbour = start("opener", 1000, other)
    with tracing("-p", lab.victim.pid, ends_itself=True) as trace:
        lab.slow_network(400)
        neighbour.go()
        until_blocked_in(neighbour.pid, "nfs4_atomic_open")
        lab.victim.release()
        lab.victim.finish()
    assert total_ns(trace.lines) == near(off_cpu_ns(lab.calls(), "openat"), 0.10)
    assert trace.tasks() == {"victim"}
    assert trace.having("nfs4_file_open") and trace.having("nfs_atomic_open")
    heaviest = max(trace.having("nfs4_run_open_task"), key=lambda line: line.us)
    assert re.fullmatch(r"kworker/\S+-(rpciod|xprtiod)", heaviest.waker)


def test_dead_server_is_still_blocked_for_the_whole_window():
    trace = stalled("dead-server")
    (line,) = trace.lines
    assert (line.task, line.waker) == ("victim", "[still blocked]")
    assert "nfs4_atomic_open" in line.blocked
    assert trace.json["blocked_ns"] == trace.json["window_ns"] > 4e9
    assert trace.json["unfinished_waits"] == 1


def test_binary_and_current_directory_on_the_dead_mount(lab, start, undo):
    (path,) = lab.mount("unreachable", options="actimeo=0")
    binary = path.with_name("opener")
    # Static, so that the open's own frame is in the binary on the mount.
    shutil.copy(WORKLOADS / "opener-static", EXPORT / binary.relative_to(MOUNT))
    victim = start(binary, 1, path)
    undo.callback(os.chdir, os.getcwd())
    os.chdir(path.parent)
    lab.kill_server()
    victim.go()
    until_blocked_in(victim.pid, "rpc_wait_bit_killable")

    began = time.monotonic()
    tracer = Tracer([TOOL, "--scope", "nfs", "-p", str(victim.pid), "2"])
    assert tracer.wait() == 0 and time.monotonic() - began < 60
    (line,) = parse_folded(tracer.stdout.decode())
    assert line.waker == "[still blocked]" and line.us == near(2e6, 0.10)
    assert any(frame.startswith("[opener+0x") for frame in line.blocked)
    assert "binaries whose symbols could not be read" in tracer.stderr.decode()
    saved = [Path(path) for path in re.findall("^Saved (.*)", tracer.stderr.decode(), re.M)]
    assert [path.suffix for path in saved] == [".svg", ".folded", ".offwake"]
    assert all(path.parent == Path("/var/tmp") and path.stat().st_size for path in saved)

    tracer = Tracer([TOOL, "-p", str(victim.pid), "-o", "here.svg", "1"])
    assert tracer.wait() == 1 and not tracer.ready.is_set()
    assert "did not answer" in tracer.stderr.decode()


@versions("3", "4.1", full=["4.0", "4.2"])
def test_fsync_shows_under_scope_nfs(vers):
    trace = stalled("fsync", "--scope", "nfs", vers=vers)
    assert total_ns(trace.having("nfs_file_fsync")) == near(trace.victim_off_cpu_ns("fsync"), 0.10)


@versions("3", "4.1")
def test_default_scope_says_where_the_time_went(vers):
    trace = stalled("fsync", vers=vers)
    assert not trace.having("nfs_file_fsync")
    largest = trace.json["left_out"][0]
    assert largest["function"] == "nfs_file_fsync"
    assert largest["blocked_ns"] == near(trace.victim_off_cpu_ns("fsync"), 0.10)
    for text in trace.summary, trace.stderr:
        assert "nfs_file_fsync" in text and "--scope nfs" in text
        assert ("only NFSv3 mounts" in text) == (vers == "3")


@pytest.mark.parametrize(
    ("scenario", "frame"),
    [("stateid-wait", "update_open_stateid"), ("server-delay", "nfs4_handle_exception")],
)
def test_a_timeout_is_not_blamed_on_the_task_that_it_interrupted(scenario, frame):
    trace = stalled(scenario)
    assert {line.waker for line in trace.having(frame)} == {"[timeout]"}
    for line in trace.having(frame):
        assert "call_timer_fn" in line.waker_frames
        assert line.waker_frames[-1].split(".")[0] in ("handle_softirqs", "__do_softirq")
    assert total_ns(trace.lines) == near(trace.victim_off_cpu_ns("openat"), 0.10)


def test_the_static_binary_runs():
    static = PROJECT / "target/static/offwake-nfs"
    assert b"ld-linux" not in static.read_bytes()[:4096]
    trace = stalled("slow-server", tool=str(static))
    assert total_ns(trace.lines) == near(trace.victim_off_cpu_ns("openat"), 0.10)
