"""Saves the kernel's raw events for some stalls, with the truth. Runs in the lab."""

import bisect
import gzip
import json
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .harness import LabError, Run
from .programs import TOOL
from .scenarios import SCENARIOS

# Without user stacks, whose binaries a replay would not have.
WAITS = ["-f", "-K", "-p", "{pid}"]
STREAMS = {
    "recovery": ("lease-recovery", WAITS),
    "unfinished": ("dead-server", WAITS),
    "sums": ("getattr-storm", ["top", "--op", "getattr", "--by", "op,file"]),
    "operations": ("getattr-storm", ["events", "--op", "getattr"]),
}


def symbols_in(events: bytes) -> str:
    """The lines of kallsyms that begin and end each function that the events may point into."""
    lines = [line for line in Path("/proc/kallsyms").read_text().splitlines() if line[17] in "tT"]
    lines.sort()
    starts = [int(line[:16], 16) for line in lines]
    words = set(memoryview(events).cast("Q"))
    ends = {bisect.bisect(starts, word - 1) for word in words if starts[0] < word < starts[-1]}
    return "".join(lines[at] + "\n" for at in sorted(ends | {end - 1 for end in ends}))


def main() -> None:
    for name, (scenario, flags) in STREAMS.items():
        raw = Path(tempfile.mkdtemp(), "events")
        with ExitStack() as undo:
            run = Run(scenario, "4.1", ["env", f"OFFWAKE_EVENTS_FILE={raw}", TOOL, *flags], undo)
            SCENARIOS[scenario][0](run)
            truth = run.truth()
            if run.tracer.stop():
                raise LabError(run.tracer.stderr.decode())
        events = raw.read_bytes()
        header = json.dumps({**truth, "kallsyms": symbols_in(events)}).encode()
        Path(os.environ["OUT"], f"{name}.gz").write_bytes(
            gzip.compress(header + b"\n" + events, mtime=0)
        )


main()
