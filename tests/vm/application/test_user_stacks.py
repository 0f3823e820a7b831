"""Programs without frame pointers, stalled in an NFS open, against gdb."""

import os
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from stalls.harness import until, until_blocked_in
from support import own_losses, tracing

PYTHON = "import sys; print('ready', flush=True); sys.stdin.read(); open(sys.argv[1])"
PHP = 'echo "ready\\n"; fgets(STDIN); fopen($argv[1], "r");'


def three_programs(lab, start):
    paths = lab.mount("c", "python", "php")
    for path in paths:
        path.stat()
    php = next(Path("/usr/bin").glob("php[0-9]*"))
    return [
        start("deep", 1, paths[0]),
        start("/usr/bin/python3", "-ISc", PYTHON, paths[1]),
        start(php, "-n", "-r", PHP, paths[2]),
    ]


def ours(capture, pid):
    """Each frame's binary and offset, innermost first."""
    pairs = [
        pair for pair in capture["pairs"] if capture["tasks"][pair["blocked"]["task"]]["pid"] == pid
    ]
    longest = max(
        pairs, key=lambda pair: pair["totals"]["blocked_ns"] * (pair["role"] == "in-scope")
    )
    frames = [capture["frames"][frame] for frame in capture["stacks"][longest["blocked"]["user"]]]
    assert frames[0]["name"] != "[truncated]"
    return [
        (each["module"], each["offset"]) for each in reversed(frames) if not each.get("inlined")
    ]


def gdbs(pid):
    frames = 'frame apply all -q printf "frame %lx %lx\\n", $pc, $sp'
    commands = "set debug-file-directory /none", "set backtrace past-main", f"attach {pid}", frames
    argv = ["gdb", "-nx", "-batch", *(f"-ex={command}" for command in commands)]
    text = subprocess.run(argv, capture_output=True, text=True).stdout
    # An inlined function repeats its caller's registers.
    registers = dict.fromkeys(re.findall(r"^frame (\w+) (\w+)", text, re.M))
    maps = re.findall(
        r"^(\w+)-(\w+) r-xp (\w+) .* (/.*)$", Path(f"/proc/{pid}/maps").read_text(), re.M
    )
    return [
        (path, address - int(start, 16) + int(offset, 16))
        for address in (int(pc, 16) for pc, _ in registers)
        for start, end, offset, path in maps
        if int(start, 16) <= address < int(end, 16)
    ]


def test_stacks_are_gdbs_while_blocked_and_after_the_return(lab, start):
    programs = three_programs(lab, start)
    pids = ",".join(str(program.pid) for program in programs)
    with tracing("-p", pids) as returned:
        # Stopped, this tracer can't look at sleepers, and has only the copy made at the return.
        returned.tracer.process.send_signal(signal.SIGSTOP)
        revive = lab.kill_server()
        for program in programs:
            program.go()
            until_blocked_in(program.pid, "nfs4_atomic_open")
            os.kill(program.pid, signal.SIGSTOP)  # Takes hold as the open returns.
            # They return together, and one that preempted another's probe would miss its own.
            os.sched_setscheduler(program.pid, os.SCHED_FIFO, os.sched_param(1))
        # Another scope, whose probes leave the first tracer's pending returns alone.
        with tracing("--scope", "all", "-p", pids, "500ms", ends_itself=True) as blocked:
            pass
        revive()
        for program in programs:
            status = Path(f"/proc/{program.pid}/status")
            until("the stop", lambda status=status: "(stopped)" in status.read_text())
        truths = [gdbs(program.pid) for program in programs]
        for program in programs:
            program.kill()
        returned.tracer.process.send_signal(signal.SIGCONT)
    for trace in blocked, returned:
        assert not own_losses(trace.json)
        for program, truth in zip(programs, truths, strict=True):
            assert len(truth) >= 7 and ours(trace.capture, program.pid) == truth
        for name in "load_page", "Py_BytesMain", "execute_ex":
            assert {line.blocked[0] for line in trace.having(name) if line.us > 400_000} == {
                "_start"
            }


def opens_by_handler(capture):
    """The two handlers' stacks differ in their return addresses alone."""
    opens = Counter()
    for pair in capture["pairs"]:
        if pair.get("rpc", {}).get("op", "").startswith("OPEN"):
            stack = capture["stacks"][pair["blocked"]["user"]]
            names = (capture["frames"][frame]["name"] for frame in stack)
            handler = next((name for name in names if name.startswith("handle_")), None)
            opens[handler] += pair["totals"]["waits"]
    return opens


def test_calls_are_counted_and_each_has_its_whole_stack(lab, start):
    (path,) = lab.mount("page")
    lab.open_on_server(path)
    opener, bystander = start("deep", 40, path), start("deep", 40, path)
    lab.slow_network(20)
    flags = "--count", "nfs4_atomic_open", "--count", "load_page", "--unwind", "full"
    with tracing(*flags, "-p", opener.pid, ends_itself=True) as trace:
        bystander.finish()
        opener.finish()
    user, kernel = trace.json["on_cpu"]["calls"]
    assert (user["calls"], kernel["calls"], kernel["in_kernel"]) == (40, 40, True)
    assert 40 * 20e6 < kernel["blocked_ns"] <= user["blocked_ns"]
    assert opens_by_handler(trace.capture) == {"handle_get": 30, "handle_post": 10}


def test_quick_waits_are_whole_once_a_slow_one_has_had_their_stack(lab, start):
    (path,) = lab.mount("page")
    lab.open_on_server(path)
    opener = start("deep", 200, path)
    with tracing("--slow", "1s", "-p", opener.pid, ends_itself=True) as trace:
        lab.slow_network(20)
        revive = lab.kill_server()
        opener.go()
        until_blocked_in(opener.pid, "nfs4_atomic_open")
        time.sleep(2)
        revive()
        opener.finish()
    # The first open is handle_get's. None of the other's is slow, or may be taken for it.
    assert opens_by_handler(trace.capture) == {"handle_get": 150, None: 50}
