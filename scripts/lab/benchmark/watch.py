"""The recorder in the lab. `idle` needs `--cpus counted`; `churn` takes half an hour."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from stalls.harness import Run, sh
from stalls.programs import TOOL

from .measure import family, running, status_bytes

IDLE_S = 60
# Names are swept every five minutes, so a slow rise takes several sweeps to show.
CHURN_MINUTES = 30
DIRECTORY = Path(tempfile.mkdtemp(dir="/dev/shm"))
WATCH = [TOOL, "watch", "--dir", str(DIRECTORY), "--listen", "0"]
# Each turn makes four processes, and a file with a new name.
CHURN = "n=0; while n=$((n+1)); do echo x >$0/$n; cat $0/$n; stat $0; ls $0; rm $0/$n; done"


def cpu_ns(pid: int) -> int:
    threads = (path for each in family(pid) for path in Path(f"/proc/{each}/task").glob("*"))
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


def idle() -> None:
    with running(WATCH, rest_s=2) as (tracer, _):
        before_ns = cpu_ns(tracer.process.pid)
        time.sleep(IDLE_S)
        share = (cpu_ns(tracer.process.pid) - before_ns) / IDLE_S / 1e9
    print(f"Idle, the recorder takes {share:.2%} of a CPU that runs an instruction a nanosecond.")


def forks() -> int:
    return int(Path("/proc/stat").read_text().split("processes ")[1].split()[0])


def churn(lab: Run) -> None:
    directory = lab.mount("page")[0].parent
    print("| Minute | Processes so far | Incidents | Heap, KiB | Descriptors | Threads |")
    print("|---|---|---|---|---|---|")
    with running(WATCH, rest_s=0) as (tracer, _):
        load = subprocess.Popen(["sh", "-c", CHURN, directory], stdout=subprocess.DEVNULL)
        lab.undo.callback(load.kill)
        first_fork = forks()
        for minute in range(1, CHURN_MINUTES + 1):
            sh("tc", "qdisc", "add", "dev", "lo", "root", "netem", "delay", "1500ms")
            time.sleep(4)
            sh("tc", "qdisc", "del", "dev", "lo", "root")
            time.sleep(56)
            pids = family(tracer.process.pid)
            figures = (
                minute,
                forks() - first_fork,
                len(list(DIRECTORY.glob("*.offwake"))),
                sum(status_bytes(pid, "RssAnon") for pid in pids) >> 10,
                sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
                sum(len(os.listdir(f"/proc/{pid}/task")) for pid in pids),
            )
            print("|", " | ".join(f"{figure:,}" for figure in figures), "|", flush=True)


with ExitStack() as undo:
    if sys.argv[1] == "idle":
        idle()
    else:
        churn(Run("bench", "4.1", [], undo))
