"""Whole user stacks and their names, for programs that block in the open of a FIFO."""

import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from benchmark.measure import family
from stalls.harness import until, until_blocked_in
from stalls.programs import PROJECT, WORKLOADS
from support import parse_folded, run_tool, source_line, traced, tracing

CALLS = ("main", "handle_get", "render", "load_page")


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return tmp_path / "fifo"


def stuck(start, program, fifo):
    workload = start(program, 1, fifo)
    workload.go()
    until_blocked_in(workload.pid, "fifo_open")
    return workload


def trace_of(*workloads, flags=()):
    pids = ",".join(str(workload.pid) for workload in workloads)
    with tracing("--scope", "all", "-U", "-p", pids, *flags, "200ms", ends_itself=True) as trace:
        return trace


def stack_in(text):
    return parse_folded(text)[-1].blocked


def has_calls(stack, calls=CALLS):
    return any(stack[at : at + len(calls)] == calls for at in range(len(stack)))


def test_an_unfinished_wait_is_whole_unless_only_frame_pointers_are_wanted(start, fifo):
    workload = stuck(start, "deep", fifo)
    trace = trace_of(workload)
    assert trace.lines[-1].blocked[0] == "_start" and has_calls(trace.lines[-1].blocked)
    assert trace.json["losses"] == {}
    with_lines = stack_in(run_tool("report", trace.path("offwake"), "--lines").stdout)
    assert f"render (deep.c:{source_line('deep.c', 'the inlined call')})" in with_lines
    assert f"load_page (deep.c:{source_line('deep.c', 'the open')})" in with_lines
    cut = trace_of(workload, flags=["--unwind", "fp"]).lines[-1].blocked
    assert cut[0] == "[truncated]" and "main" not in cut


def test_a_slow_wait_is_whole_though_its_process_exits_at_once(start, fifo):
    workload = start("deep", 1, fifo)
    with tracing("--scope", "all", "-p", workload.pid, ends_itself=True) as trace:
        workload.go()
        time.sleep(0.5)
        os.close(os.open(fifo, os.O_WRONLY))
    assert has_calls(trace.having("fifo_open")[-1].blocked)


def test_full_unwinding_recognizes_repeated_stacks_in_the_kernel(start):
    game = start("pingpong", 200_000, 1)
    with tracing("--scope", "all", "--unwind", "full", "-p", game.pid, ends_itself=True) as trace:
        game.finish()
    capture, woken, whole = trace.capture, 0, 0
    for pair in capture["pairs"]:
        is_player = capture["tasks"][pair["blocked"]["task"]]["tid"] != game.pid
        if pair["waker_kind"] == "task" and is_player:
            outermost = capture["frames"][capture["stacks"][pair["blocked"]["user"]][0]]
            woken += pair["totals"]["waits"]
            whole += pair["totals"]["waits"] * outermost.get("module", "").endswith("libc.so.6")
    assert whole > 50_000  # far more than the snapshots that the trace may take
    assert woken - whole <= trace.json["losses"].get("unwind-missed", 0)


@pytest.mark.parametrize("unwind", ["slow", "full"])
def test_sleepers_beyond_the_budget_of_copies_are_counted(start, unwind):
    crowd = start("opener", 1, *["/"] * 3000)
    trace = traced("--scope", "all", "--unwind", unwind, "-p", crowd.pid, "200ms")
    capture = trace.capture
    outermost = [capture["stacks"][pair["blocked"]["user"]][0] for pair in capture["pairs"]]
    cut = sum(capture["frames"][frame]["name"] == "[truncated]" for frame in outermost)
    assert 0 < cut == trace.json["losses"]["unwind-missed"] < 3000


def test_the_libraries_are_found_beyond_thousands_of_thread_stacks(start):
    crowd = start("opener", 1, *["/"] * 3000)
    trace = traced("--scope", "all", "-U", "-t", crowd.pid, "100ms")
    assert trace.lines[-1].blocked[0] == "_start" and "main" in trace.lines[-1].blocked


@pytest.mark.parametrize("layout", ["flat", "build-id"])
@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_a_stripped_binary_is_named_later(start, fifo, tmp_path, layout, linking):
    program, debug = tmp_path / "app", tmp_path / "debug"
    source = PROJECT / "tests/workloads/deep.c"
    subprocess.run(["cc", "-O2", "-g", linking, "-o", program, source], check=True)
    debug.mkdir()
    subprocess.run(["objcopy", "--only-keep-debug", program, debug / "app.debug"], check=True)
    subprocess.run(["strip", program], check=True)
    trace = trace_of(stuck(start, program, fifo))
    program.unlink()
    assert sum(frame.startswith("[app+0x") for frame in trace.lines[-1].blocked) == 4
    if layout == "build-id":
        frames = trace.capture["frames"]
        (build_id,) = {each["build_id"] for each in frames if each.get("module") == str(program)}
        os.renames(debug / "app.debug", debug / f".build-id/{build_id[:2]}/{build_id[2:]}.debug")
    shutil.copy(WORKLOADS / "deep", debug / "another build")

    named = run_tool("report", trace.path("offwake"), "--debug-dir", debug)
    assert has_calls(stack_in(named.stdout)) and "files for 1 of" in named.stderr
    lined = run_tool("report", trace.path("offwake"), "--debug-dir", debug, "--lines").stdout
    assert f"load_page (deep.c:{source_line('deep.c', 'the open')})" in stack_in(lined)


def test_a_replaced_binary_keeps_its_own_names(start, fifo, tmp_path):
    program = shutil.copy(WORKLOADS / "deep", tmp_path / "app")
    workload = stuck(start, program, fifo)
    os.replace(shutil.copy(WORKLOADS / "spinner", tmp_path / "new"), program)
    assert has_calls(trace_of(workload).lines[-1].blocked)


def test_another_users_binary_is_named_by_a_helper_without_roots_rights(start, fifo, tmp_path):
    program = shutil.copy(WORKLOADS / "deep", tmp_path / "app")
    os.chown(program, 1234, 1234)
    os.chmod(program, 0o700)
    workload = stuck(start, program, fifo)

    def readers(tracer):
        for helper in family(tracer.process.pid)[1:]:
            maps = Path(f"/proc/{helper}/maps").read_text()
            if str(program) in maps:
                yield Path(f"/proc/{helper}/status").read_text()

    with tracing("--scope", "all", "-p", workload.pid, "--count", "load_page") as trace:
        until("the binary to be read", lambda: any(readers(trace.tracer)))
        (status,) = readers(trace.tracer)
    assert "Uid:\t65534\t1234\t65534\t1234" in status and "CapPrm:\t0000000000000000" in status
    assert has_calls(trace.having("fifo_open")[-1].blocked) and not trace.json["losses"]

    unable = "setpriv", "--bounding-set=-setuid"
    unread = traced("--scope", "all", "-p", workload.pid, "200ms", prefix=unable)
    assert unread.json["losses"]["symbols-unread"] == 1 and not unread.having("load_page")


def test_a_broken_binary_costs_only_its_own_names(start, fifo, tmp_path):
    """The loader reads nothing past the last segment, so these still run."""
    whole, noise, broken = (WORKLOADS / "deep").read_bytes(), random.Random(7), []
    for number in range(12):
        data = bytearray(whole)
        for _ in range(5 << number // 2):
            data[noise.randrange(0x3100, len(data))] = noise.randrange(256)
        program = tmp_path / f"broken-{number}"
        program.write_bytes(data[: 0x3100 if number == 0 else None])
        program.chmod(0o755)
        broken.append(stuck(start, program, fifo))
    trace = trace_of(*broken, stuck(start, "deep", fifo))
    stacks = {line.task: line.blocked for line in trace.lines}
    assert len(stacks) == 13 and has_calls(stacks["deep"])
    assert all("open" in stack[-1] for stack in stacks.values())
    assert stacks["broken-0"][-2].startswith("[broken-0+0x")


def test_generated_code_and_cpp_are_named(start):
    workload = start("jit")
    counted = "shop::Cart<int>::wait"
    with tracing("--count", counted, "-p", workload.pid, ends_itself=True) as trace:
        workload.finish()
    (line,) = (line for line in trace.having(f"{counted}()") if line.us > 300_000)
    assert has_calls(line.blocked, ("main", "JS:*checkout cart.js:7", f"{counted}()"))
    (calls,) = trace.json["on_cpu"]["calls"]
    assert calls["calls"] == 1 and 400e6 <= calls["blocked_ns"] < 450e6


def test_rust_is_demangled(start):
    stack = trace_of(start("shop")).lines[-1].blocked
    assert has_calls(stack, ("shop::main", "shop::cart::wait"))
