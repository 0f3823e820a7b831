"""Measures that both benchmarks use."""

import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stalls.harness import LabError, Tracer

# Tracers must not inherit "ignored", as they would from a background job.
signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def running(argv: list[str], rest_s: float) -> Iterator[tuple[Tracer, float]]:
    """A tracer that has settled, and the seconds that it took to say `Tracing`."""
    began = time.monotonic()
    tracer = Tracer(argv, 600)
    try:
        if not tracer.ready.is_set():
            raise LabError(f"{argv} did not start: {tracer.stderr.decode()}")
        time.sleep(rest_s)
        yield tracer, tracer.ready_at - began
        if tracer.process.poll():
            raise LabError(f"{argv} failed: {tracer.stderr.decode()}")
        tracer.stop()
    finally:
        tracer.process.kill()


def tasks_ns() -> int:
    """Of the one CPU, for all tasks: the tracer's own work counts too."""
    return int(Path("/proc/schedstat").read_text().split("cpu0 ")[1].split()[6])


def status_bytes(pid: int, field: str) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split(f"\n{field}:")[1].split()[0])


def mapped_file_bytes(pid: int) -> int:
    """Unlike RssFile, this is exact, and leaves out BPF's maps, which their cgroup counts."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    sizes = re.findall(r" /.*\n(?:.*\n)*?Rss: *(\d+).*\n(?:.*\n)*?Anonymous: *(\d+)", smaps)
    return 1024 * sum(int(resident) - int(copied) for resident, copied in sizes)


def row(work: str, ours: float, peer: str, theirs: float, target: float) -> None:
    ratio = ours / theirs
    verdict = "holds" if ratio <= target else "MISSED"
    cells = work, f"{ours:,.0f}", f"{peer} {theirs:,.0f}", f"{ratio:.3f}", f"{target:g}", verdict
    print("|", " | ".join(cells), "|", flush=True)


def family(pid: int) -> list[int]:
    """The tracer and its helpers."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(int(child) for path in lists for child in path.read_text().split())]
