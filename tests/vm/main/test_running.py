"""How a trace starts and ends, and what it leaves."""

import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import pytest

from stalls.harness import Tracer, until, until_blocked_in
from stalls.programs import TOOL
from support import near, own_losses, parse_folded, run_tool, total_ns, tracing


@pytest.mark.parametrize("on_terminal", [False, True])
def test_two_seconds_into_a_pipe_or_a_terminal(on_terminal, lab, start, tmp_path):
    (path,) = lab.mount("page")
    lab.open_on_server(path)
    victim = start("opener", 1000, path)
    lab.slow_network(200)
    terminal, stdout = pty.openpty() if on_terminal else (None, subprocess.PIPE)
    as_sudo = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "1234"}
    tracer = Tracer([TOOL, "-p", str(victim.pid), "2"], cwd=tmp_path, stdout=stdout, env=as_sudo)
    victim.go()
    assert tracer.wait() == 0
    assert tracer.stderr.startswith(b"Tracing")

    folded, capture, svg = sorted(tmp_path.iterdir())
    for path in folded, capture, svg:
        assert f"Saved {path}" in tracer.stderr.decode()
        assert (path.stat().st_mode & 0o777, path.stat().st_uid) == (0o600, 1234)
    if on_terminal:
        printed = os.read(terminal, 65536).decode().replace("\r\n", "\n")
        assert printed.startswith(f"opener ({victim.pid}) was blocked")
    else:
        printed = tracer.stdout.decode()
        assert printed == folded.read_text()
    line = parse_folded(folded.read_text())[-1]
    user_frames = line.blocked[: line.blocked.index("entry_SYSCALL_64_after_hwframe")]
    assert user_frames[-4:] == ("main", "serve_requests", "load_page", "syscall")

    again = tmp_path / "again.svg"
    form = "summary" if on_terminal else "folded"
    assert run_tool("report", capture, "--format", form, "-o", again).stdout == printed
    assert again.read_bytes() == svg.read_bytes()


def test_each_signal_gives_the_whole_report_also_with_copies_at_once(lab, start, undo):
    (path,) = lab.mount("page")
    victim = start("opener", 1, path)
    pid = victim.pid
    with (
        tracing("-p", pid, ends_itself=True) as interrupted,
        tracing("-p", f"{pid},1", ends_itself=True) as terminated,
        tracing("-t", pid, ends_itself=True) as hung_up,
    ):
        lab.kill_server()
        victim.go()
        until_blocked_in(pid, "rpc_wait_bit_killable")
        traces = interrupted, terminated, hung_up
        for trace, number in zip(
            traces, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP), strict=True
        ):
            trace.tracer.process.send_signal(number)
            trace.tracer.process.send_signal(number)
    for trace in traces:
        assert (trace.lines[-1].task, trace.lines[-1].waker) == ("opener", "[still blocked]")
        assert not own_losses(trace.json)


def test_two_copies_at_once_agree_with_the_victim(lab, start):
    (path,) = lab.mount("page")
    lab.open_on_server(path)
    victim = start("opener", 10, path)
    flags = "--scope", "nfs", "--unwind", "fp"  # Which waits are unwound depends on timing.
    with (
        tracing(*flags, "-p", victim.pid, ends_itself=True) as first,
        tracing(*flags, "--comm", "opener") as second,
    ):
        lab.slow_network(100)
        _, off_cpu_ns = victim.finish()
    for trace in first, second:
        before_exit = [line for line in trace.lines if "do_exit" not in line.blocked]
        assert total_ns(before_exit) == near(off_cpu_ns, 0.05)
        assert "__traceiter" not in trace.path("folded").read_text()
    assert {line[:4] for line in first.lines} == {line[:4] for line in second.lines}


def test_a_victim_killed_in_its_open_names_its_killer(lab, start):
    (path,) = lab.mount("page")
    victim = start("opener", 1, path)
    with tracing("-p", victim.pid, ends_itself=True) as trace:
        lab.kill_server()
        victim.go()
        until_blocked_in(victim.pid, "rpc_wait_bit_killable")
        time.sleep(1)
        victim.kill()
    line = trace.lines[-1]
    assert line.waker == Path("/proc/self/comm").read_text().strip() and line.us > 1e6
    assert "__x64_sys_kill" in line.waker_frames
    assert trace.json["unfinished_waits"] == 0


def test_a_reused_pid_is_not_traced(lab, start):
    first_path, second_path = lab.mount("first", "second")
    lab.slow_network(20)
    chosen, keeps_trace_going = start("opener", 1, first_path), start("pingpong", 1, 1)
    with tracing("--scope", "nfs", "-p", f"{chosen.pid},{keeps_trace_going.pid}") as trace:
        chosen.finish()
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(chosen.pid - 1))
        impostor = start("opener-static", 1, second_path)
        assert impostor.pid == chosen.pid
        impostor.finish()
    assert trace.tasks() == {"opener"}


def test_sigkill_leaves_nothing_in_the_kernel(lab):
    lab.mount()
    probes = [Path("/sys/kernel/debug/kprobes/list"), Path("/sys/kernel/tracing/enabled_functions")]

    def programs():
        return [line for line in Path("/proc/kallsyms").open() if line.endswith("[bpf]\n")]

    def leftovers():
        files = [*probes, Path("/sys/kernel/tracing/kprobe_events")]
        return "".join(path.read_text() for path in files) or os.listdir("/sys/fs/bpf")

    tracer = Tracer([TOOL, "--scope", "nfs", "-f"])
    assert all(path.read_text() for path in probes) and programs()
    tracer.process.kill()
    tracer.wait()
    until("the probes to go", lambda: not leftovers() and not programs())


def test_an_output_that_fails_at_the_end_loses_nothing(lab, start, tmp_path):
    (path,) = lab.mount("page")
    victim = start("opener", 1, path)
    tracer = Tracer([TOOL, "-p", str(victim.pid), "-o", str(tmp_path / "gone.svg")])
    tmp_path.rmdir()
    lab.slow_network(20)
    victim.finish()
    assert tracer.wait() == 1
    *_, rescue, error = tracer.stderr.decode().splitlines()
    assert "gone.svg" in error
    rescued = next(word for word in rescue.split() if word.endswith(".offwake"))
    assert "nfs4_atomic_open" in run_tool("report", rescued).stdout
