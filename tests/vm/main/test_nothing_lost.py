"""Outputs that block, and a recorder that runs out of room."""

import fcntl
import os
import re
import signal
from pathlib import Path

from stalls.harness import EXPORT, MOUNT, Tracer, until
from stalls.programs import TOOL
from support import Watch, report_of, tracing


def helpers_writing():
    def is_one(path):
        try:
            return path.read_bytes() == b"offwake-nfs-helper\0save\0"
        except OSError:  # It has just exited.
            return False

    return any(map(is_one, Path("/proc").glob("[0-9]*/cmdline")))


def test_a_save_that_timed_out_does_not_come_back(lab, start):
    path = lab.mount("page")[0].with_name("report.txt")
    on_server = EXPORT / path.relative_to(MOUNT)
    tracer = Tracer([TOOL, "-p", str(start("pingpong", 1, 1).pid), "-o", str(path)])
    cure = lab.kill_server()
    assert tracer.stop() == 1 and b"did not answer" in tracer.stderr
    assert helpers_writing()
    on_server.write_text("newer")
    cure()
    path.with_name("wakes-the-client").touch()
    until("the helper to end", lambda: not helpers_writing())
    assert on_server.read_text() == "newer"
    assert not list(on_server.parent.glob(".offwake-*"))


def test_a_log_that_nobody_reads_is_bounded_and_sigterm_still_saves(lab, start, tmp_path):
    (path,) = lab.mount("page")
    lab.open_on_server(path)
    opens, capture = 1100, tmp_path / "x.offwake"
    victim = start("opener", opens, path)
    unread, stdout = os.pipe()
    fcntl.fcntl(stdout, fcntl.F_SETPIPE_SZ, 16384)
    pids = f"{victim.pid},{start('pingpong', 1, 1).pid}"
    flags = "--log", "--slow", "1us", "--unwind", "fp", "-p", pids, "-o", capture
    tracer = Tracer([TOOL, *flags], stdout=stdout)
    lab.undo.callback(tracer.process.kill)
    os.close(stdout)
    victim.finish()
    tracer.process.send_signal(signal.SIGTERM)
    tracer.process.wait(60)
    assert tracer.wait() == 1
    with open(unread, "rb") as pipe:
        written = pipe.read().count(b"\n")
    left = int(re.search(rb"left (\d+) lines of the log unread", tracer.stderr)[1])
    report = report_of(capture)
    dropped = report["losses"]["log-lines-dropped"]
    assert left == 1025  # The queue, and the line in the writer's hand.
    assert written + left + dropped == report["open_latency"]["opens"]


def test_threads_that_opened_a_local_file_leave_room_for_a_victim(lab, start, undo):
    (path,) = lab.mount("page")
    victim = lab.task("victim", path.read_bytes)
    watch = Watch(undo, "--slow", "1s", "--after", "1s")
    start("idlers", 4200, "/dev/null")
    lab.kill_server()
    undo.callback(victim.kill)
    victim.release_until_in("rpc_wait_bit_killable")
    watch.until_said("Saved")
    (capture,) = watch.captures()
    report = report_of(capture)
    assert [each["task"] for each in report["slow_opens"]] == ["victim"]
    assert "task-table-full" not in report["losses"] and b"--task-storage" not in watch.stderr


def test_a_recorder_without_room_says_so_at_once(lab, start, undo):
    (path,) = lab.mount("page")
    watch = Watch(undo, "--task-storage-size", 16)
    start("idlers", 40, path)
    watch.until_said("A stall could go unseen")
    assert b"raise --task-storage-size" in watch.stderr and not watch.captures()


def test_each_of_hundreds_of_rpcs_in_flight_is_followed_to_its_reply(lab, start):
    """So many that some share a slot of the probes' index."""
    paths = lab.mount(*(f"page{number}" for number in range(300)))
    crowd = start("opener", 1, *paths)
    with tracing("-p", crowd.pid, ends_itself=True) as trace:
        lab.slow_network(400)
        crowd.finish()
    pairs, rpcs = trace.capture["pairs"], {}
    for wait in trace.capture["waits"]:
        pair = pairs[wait["pair"]]
        if pair.get("rpc", {}).get("op") == "OPEN":
            rpcs[pair["file"]] = wait["rpc"]
    unanswered = [rpc for rpc in rpcs.values() if rpc.get("round_trip_ns", 0) < 400e6]
    assert len(rpcs) == 300 and (not unanswered or "probe-skipped" in trace.json["losses"])
