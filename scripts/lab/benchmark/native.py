"""Costs on this machine's own kernel. Only the benchmark's own processes are traced."""

import statistics
import time
from contextlib import ExitStack

from stalls.programs import TOOL, WORKLOADS, Workload, take_turns

from .measure import family, running, status_bytes

ROUND_TRIPS, TURNS = 100_000, 15
TRACERS = {
    "nothing": [],
    "empty programs": [str(WORKLOADS / "empty_probes")],
    "bystander": [TOOL, "-f", "-p", "{other}"],
    "`--scope all`": [TOOL, "-f", "--scope", "all", "-p", "{pid}"],
    "`--scope all -m 1000`": [TOOL, "-f", "--scope", "all", "-m", "1000", "-p", "{pid}"],
}


def round_trip_ns(tracer: list[str]) -> float:
    with ExitStack() as stack:
        other = Workload("pingpong", 1, 1)
        stack.callback(other.kill)
        game = Workload("pingpong", ROUND_TRIPS, 1, preexec_fn=take_turns)
        stack.callback(game.kill)
        if tracer:
            argv = [word.format(pid=game.pid, other=other.pid) for word in tracer]
            stack.enter_context(running(argv, rest_s=0.1))
        return game.finish()[0] / ROUND_TRIPS


def compare_costs() -> None:
    times: dict[str, list[float]] = {name: [] for name in TRACERS}
    for _ in range(TURNS):
        for name, tracer in TRACERS.items():
            times[name].append(round_trip_ns(tracer))
    print("| Tracing | Round trip, ns | Quartiles | To empty programs |\n|---|---|---|---|")
    for name, runs in times.items():
        low, median, high = statistics.quantiles(runs)
        ratio = median / statistics.median(times["empty programs"])
        print(f"| {name} | {median:,.0f} | {low:,.0f}–{high:,.0f} | {ratio:.2f} |", flush=True)


def memory_bytes(pid: int) -> int:
    """Its maps are allocated whole at the start."""
    return sum(status_bytes(each, "RssAnon") for each in family(pid))


def watch_memory() -> None:
    game = Workload("pingpong", 2_000_000_000, 8, preexec_fn=take_turns)
    try:
        with running([TOOL, "-f", "--scope", "all", "-p", str(game.pid)], rest_s=0) as (tracer, _):
            game.go()
            time.sleep(10)
            early = memory_bytes(tracer.process.pid)
            time.sleep(90)
            late = memory_bytes(tracer.process.pid)
    finally:
        game.kill()
    print(f"\nHeap under load: {early >> 10:,} KiB at 10 s, {late >> 10:,} KiB at 100 s.")


compare_costs()
watch_memory()
