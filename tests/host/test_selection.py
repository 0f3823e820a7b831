"""Choosing tasks, and keeping their symbols. Only this test run's own processes are traced."""

import os
import shutil
import subprocess
from pathlib import Path

from stalls.programs import TOOL, WORKLOADS
from support import near, total_ns, traced, tracing

ALL = "--scope", "all"
MINE = "--children", "-p", os.getpid()


def players(trace):
    return {task for task in trace.tasks() if task[:5] in ("ping-", "pong-")}


def test_more_than_five_pids_and_the_end_when_all_have_exited(start):
    *games, other = (start("pingpong", 10, 1) for _ in range(8))
    pids = ",".join(str(game.pid) for game in games)
    with tracing(*ALL, "-p", pids, ends_itself=True) as trace:
        for game in other, *games:
            game.finish()
    assert trace.pids() == {game.pid for game in games}


def test_one_thread(start):
    game = start("pingpong", 1000, 2)
    thread = max(map(int, os.listdir(f"/proc/{game.pid}/task")))
    with tracing(*ALL, "-t", thread, ends_itself=True) as trace:
        game.finish()
    assert players(trace) == {"pong-1"}


def test_names_match_tasks_that_come_and_go(start):
    with tracing(*ALL, *MINE, "--comm", "ping-1,pong*") as trace:
        for _ in range(2):
            start("pingpong", 1000, 11).finish()
    assert trace.tasks() == {"ping-1"} | {f"pong-{n}" for n in range(11)}
    assert len(trace.pids()) == 2


def test_children_only_on_request():
    shell = subprocess.Popen(["sh", "-c", "cat; sleep 0.2; true"], stdin=subprocess.PIPE)
    with (
        tracing(*ALL, "-p", shell.pid, ends_itself=True) as alone,
        tracing(*ALL, "-p", shell.pid, "--children", ends_itself=True) as family,
    ):
        shell.communicate()
    assert alone.tasks() == {"sh"} and family.tasks() == {"sh", "cat", "sleep"}


def test_a_command_is_followed_and_its_output_kept_apart():
    trace = traced(*ALL, "--", "sh", "-c", "echo hello; sleep 0.3; exit 3")
    assert "hello" in trace.stderr and "hello" not in trace.stdout
    assert "exit status: 3" in trace.stderr
    assert total_ns(trace.having("do_nanosleep")) == near(0.3e9, 0.1)


def test_inside_a_function():
    trace = traced("--inside", "do_nanosleep", "--", "sh", "-c", "sleep 0.2 | cat")
    assert trace.tasks() == {"sleep"} and total_ns(trace.lines) == near(0.2e9, 0.1)


def test_pids_are_those_of_the_namespace():
    script = f'sleep 60 & exec {TOOL} "$@" -p $!'
    namespace = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script]
    trace = traced(*ALL, "200ms", prefix=namespace, tool="-")
    assert trace.tasks() == {"sleep"} and trace.pids() == {2}


def test_a_binary_in_another_mount_namespace(tmp_path):
    script = 'mount -t tmpfs x "$0" && cp "$1" "$0" && sleep 0.3 | "$0/opener-static" 1 /'
    trace = traced(
        *ALL, "--", "unshare", "--mount", "sh", "-c", script, tmp_path, WORKLOADS / "opener-static"
    )
    assert trace.lines and "[opener-static+" not in trace.stdout and not os.listdir(tmp_path)
    assert trace.having("__libc_start_call_main")  # The static binary's own copy.


def test_a_process_that_exits_or_execs_at_once_keeps_its_symbols():
    script = f"{WORKLOADS}/pingpong 20 1 </dev/null; sleep 0.01; exec sleep 0.01"
    trace = traced(*ALL, "--", "sh", "-c", script)
    assert {line.task for line in trace.having("read")} & {"ping-0", "pong-0"}
    assert {line.task for line in trace.having("wait4")} == {"sh"}
    assert "symbols-unread" not in trace.json["losses"]


def test_a_replaced_binary_keeps_its_own_symbols(start, tmp_path):
    binary = Path(shutil.copy(WORKLOADS / "opener-static", tmp_path))
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    victim = start(binary, 1, fifo)
    binary.unlink()
    shutil.copy("/bin/true", binary)
    with tracing(*ALL, "-p", victim.pid, "300ms", ends_itself=True) as trace:
        victim.go()
    assert trace.having("serve_requests")
