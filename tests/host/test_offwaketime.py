"""bcc's flags and formats, without its defects."""

import os
import re
import resource
import signal
import subprocess
import time

import pytest

from stalls.programs import TOOL
from support import near, parse_folded, run_tool, total_ns, traced, tracing

ALL = "--scope", "all"
NAPS = "--", "sh", "-c", "sleep 0.02; sleep 0.2; sleep 0.6"
ENTRY = "entry_SYSCALL_64_after_hwframe"


def allow_many_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))


@pytest.fixture(scope="module")
def naps():
    return traced(*ALL, *NAPS)


@pytest.fixture
def offwaketime(tmp_path):
    link = tmp_path / "offwaketime"
    link.symlink_to(TOOL)

    def run(*arguments):
        argv = [link, *map(str, arguments)]
        printed = subprocess.check_output(argv, cwd=tmp_path, text=True)
        assert os.listdir(tmp_path) == ["offwaketime"]
        return printed

    return run


def test_under_bccs_name_it_prints_bccs_text(offwaketime, start):
    game = start("pingpong", 1, 1)
    header, text = offwaketime("-K", "--pid", game.pid, 1).split("\n\n", 1)
    assert header == "Tracing blocked time (us) by kernel off-CPU and waker stack for 1 secs."
    waker = r"    waker: {11}.+ \d+\n(    \S+\n)*"
    target = r"(    \S+\n)+    target: {10}\S+ \d+\n"
    record = waker + r"    -- {15}--\n" + target + r" {8}\d+\n\n"
    assert re.fullmatch(f"({record}){{3}}", text), text


def test_combined_flags(offwaketime):
    lines = parse_folded(offwaketime("-fdu", 5, "--", "sleep", "0.1"))
    assert lines[-1].blocked[lines[-1].blocked.index(ENTRY) - 1] == "-"
    assert [line.us for line in lines] == sorted(line.us for line in lines)


def test_user_or_kernel_stacks_only(naps):
    for flag, has, lacks in ("-U", "wait4", ENTRY), ("-K", ENTRY, "wait4"):
        frames = run_tool("report", naps.path("offwake"), flag).stdout.split(";")
        assert has in frames and lacks not in frames


def test_each_side_is_a_view_of_the_same_time(naps):
    def view(side, *flags):
        return run_tool("report", naps.path("offwake"), "--side", side, *flags).stdout

    for side, pattern in (
        ("blocked", "^sleep;.*;__schedule 8"),
        ("waker", r"^\[timeout\];.*;sleep \d{6}"),
    ):
        assert re.search(pattern, view(side), re.M) and ";--;" not in view(side)
        total = sum(int(line.split()[-1]) for line in view(side).splitlines())
        assert 1000 * total == near(total_ns(naps.lines), 0.001)
    assert re.search(r"^    - {16}sleep \(\d+\)$", view("blocked", "--format", "stacks"), re.M)


def test_the_stack_is_the_sleepers_and_an_interrupt_is_not_blamed_on_a_task(naps):
    assert {(line.task, line.waker) for line in naps.having("do_nanosleep") if line.us > 10000} == {
        ("sleep", "[timeout]")
    }
    assert {line.task for line in naps.having("do_wait")} == {"sh"}
    assert not re.search("bpf_|traceiter|finish_task_switch", naps.path("folded").read_text())


def test_shortest_and_longest():
    trace = traced(*ALL, "--min-block-time", 100000, "--max-block-time", "500ms", *NAPS)
    assert total_ns(trace.having("do_nanosleep")) == near(0.2e9, 0.1)


def test_state_is_a_mask():
    for state, sees_sleep in (1, True), ("interruptible,D", True), (2, False), (0, False):
        trace = traced(*ALL, "--state", state, "--", "sleep", "0.1")
        assert (total_ns(trace.having("do_nanosleep")) > 0.09e9) == sees_sleep


def test_a_rejected_wait_leaves_no_waker_for_a_later_preemption():
    spin = "while :; do :; done"
    script = f"timeout 1 sh -c '{spin}' & timeout 1 sh -c 'sleep 0.001; {spin}'"
    cpu = min(os.sched_getaffinity(0))
    trace = traced(
        *ALL, "--comm", "sh", "-M", "200ms", "--", "taskset", "-c", cpu, "sh", "-c", script
    )
    preempted = [line for line in trace.lines if line.waker == "[preempted]"]
    assert total_ns(preempted) > 0.8e9 and not any(line.waker_frames for line in preempted)
    assert trace.json["blocked_ns"] < 0.5e9 < trace.json["runqueue_ns"]


def test_waits_that_cross_either_end(start):
    game = start("pingpong", 1, 1)
    with tracing(*ALL, "-t", game.pid, ends_itself=True) as ends_inside:
        never_ends = traced(*ALL, "-t", game.pid, "300ms")
        game.finish()
    assert never_ends.json["blocked_ns"] == never_ends.json["window_ns"]
    assert ends_inside.lines[-1].us > 300e3 and "read" in ends_inside.lines[-1].blocked


def test_a_table_just_large_enough_loses_no_stack_to_collisions(naps):
    trace = traced(*ALL, "--stack-storage-size", 4 * len(naps.capture["stacks"]), *NAPS)
    assert not trace.json["losses"].keys() & {"stack-table-full", "stack-missed"}


def test_thousands_of_threads_are_all_reported(start):
    """The tables are read whole, both the unfinished waits and the sums."""
    crowd = start("opener", 1, *["/"] * 3000, preexec_fn=allow_many_files)
    roomy = "--pair-storage-size", 32768
    with tracing(*ALL, *roomy, "-p", crowd.pid, ends_itself=True) as finished:
        assert traced(*ALL, "-p", crowd.pid, "100ms").json["unfinished_waits"] == 3000
        crowd.finish()
    tasks = finished.capture["tasks"]
    waited = [pair for pair in finished.capture["pairs"] if pair["totals"]["blocked_ns"] > 100e6]
    assert len({tasks[pair["blocked"]["task"]]["tid"] for pair in waited}) == 3000


def test_a_full_task_table_is_reported(start):
    game = start("pingpong", 100, 4)
    with tracing(*ALL, "-p", game.pid, "--task-storage-size", 2, ends_itself=True) as trace:
        game.finish()
    assert trace.json["losses"]["task-table-full"] and "--task-storage-size" in trace.stderr


def test_a_reader_that_falls_behind_loses_events_but_no_time(start):
    game = start("pingpong", 20000, 1)
    with tracing(*ALL, "--children", "-p", os.getpid(), "--slow", "1ns") as trace:
        trace.tracer.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        game.finish()
        # More new stacks than fit in what the waits have left of the ring.
        subprocess.run(["sh", "-c", "sleep 0.01 | cat"], check=True)
        trace.tracer.process.send_signal(signal.SIGCONT)
    assert trace.json["losses"]["events-dropped"] > 10000
    assert (
        trace.json["losses"]["stack-missed"]
        and trace.json["waits"] + trace.json["preemptions"] > 20000
    )


def test_too_many_slow_waits_are_trimmed_and_counted(start):
    game = start("pingpong", 100000, 1)
    with tracing(*ALL, "-p", game.pid, "--slow", "1ns", ends_itself=True) as trace:
        game.finish()
    assert trace.json["losses"]["slow-waits-trimmed"] and len(trace.capture["waits"]) <= 20000
