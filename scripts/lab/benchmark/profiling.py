"""Whole stacks and samples, beside perf's DWARF call graphs. Runs under `--cpus counted`."""

import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from stalls.harness import LabError, until
from stalls.programs import TOOL, Workload, take_turns

from .measure import row, running, tasks_ns

ROUND_TRIPS, SPIN_S = 10_000, 9
SCRATCH = Path(tempfile.mkdtemp(dir="/dev/shm"))
CAPTURE, PERF_DATA = SCRATCH / "ours.offwake", SCRATCH / "perf.data"


def ping_pong() -> Workload:
    return Workload("pingpong", ROUND_TRIPS, 1, preexec_fn=take_turns)


def finish(workload: Workload) -> tuple[int, int]:
    before_ns = tasks_ns()
    _, work = workload.finish()
    return tasks_ns() - before_ns, work


def ours(workload: Workload, flags: list[str]) -> tuple[int, int]:
    argv = [TOOL, "-f", "-o", str(CAPTURE), "-p", str(workload.pid), *flags]
    with running(argv, rest_s=1) as (tracer, _):
        outcome = finish(workload)
    for line in tracer.stderr.decode().splitlines():
        if line.startswith("Lost"):
            print(f"({line})")
    return outcome


def perf(workload: Workload, flags: list[str]) -> tuple[int, int]:
    PERF_DATA.unlink(missing_ok=True)
    argv = ["perf", "record", "-qBN", "--call-graph", "dwarf", "-o", str(PERF_DATA), *flags]
    recorder = subprocess.Popen([*argv, "-p", str(workload.pid)])
    until("perf", lambda: PERF_DATA.exists() and PERF_DATA.stat().st_size > 0)
    time.sleep(1)
    outcome = finish(workload)
    recorder.send_signal(signal.SIGINT)
    if recorder.wait() not in (0, -signal.SIGINT):
        raise LabError("perf failed")
    return outcome


def compare(
    name: str,
    added: Callable[[tuple[int, int]], float],
    mine: tuple[int, int],
    theirs: tuple[int, int],
) -> None:
    row(name, added(mine), "perf", added(theirs), 1)
    row("  its file, bytes", CAPTURE.stat().st_size, "perf", PERF_DATA.stat().st_size, 1 / 10)


def spin(name: str, round_s: float, *mode: str) -> None:
    """The spinner does as many scans as fit its time, so a tracer's cost shows as scans undone."""
    rounds = round(SPIN_S / round_s)
    plain_ns, scans = finish(Workload("spinner", rounds, *mode))
    compare(
        name,
        lambda outcome: (outcome[0] - outcome[1] * plain_ns / scans) / SPIN_S,
        ours(Workload("spinner", rounds, *mode), ["--on-cpu"]),
        perf(Workload("spinner", rounds, *mode), ["-e", "cpu-clock", "-F", "99"]),
    )


def main() -> None:
    print("| Work | Added instructions | Peer | Ratio | Target | |\n|---|---|---|---|---|---|")
    plain_ns, _ = finish(ping_pong())
    compare(
        "Round trip, `--scope all --unwind full`",
        lambda outcome: (outcome[0] - plain_ns) / ROUND_TRIPS,
        ours(ping_pong(), ["--scope", "all", "--unwind", "full"]),
        perf(ping_pong(), ["-e", "sched:sched_switch,sched:sched_waking", "-m", "8M"]),
    )
    spin("A second of a busy loop, `--on-cpu`", 0.03, "busy")
    spin("A second, 30% busy, `--on-cpu`", 0.1)


main()
