"""The project's binaries, the workloads of tests/workloads, and bcc's offwaketime."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .harness import LabError, sh

PROJECT = Path(__file__).resolve().parents[3]
TOOL = str(PROJECT / "target/release/offwake-nfs")
WORKLOADS = PROJECT / "target/lab"


class Workload:
    """A started workload, which waits for `go`."""

    def __init__(self, program: str | Path, *arguments: object, **options: Any) -> None:
        argv = [str(WORKLOADS / program), *map(str, arguments)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, **options)
        self.pid = self.process.pid
        if not self.process.stdout or self.process.stdout.readline() != b"ready\n":
            raise LabError(f"{program} did not start")

    def go(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()
            self.process.stdin = None

    def finish(self) -> tuple[int, int]:
        """Returns the nanoseconds that it took, and those that its threads waited."""
        self.go()
        elapsed_ns, waited_ns = map(int, self.process.communicate()[0].split())
        return elapsed_ns, waited_ns

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def take_turns() -> None:
    """On one CPU, and never preempting, a round trip is always two sleeps and two wakeups."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@contextmanager
def bcc_offwaketime() -> Iterator[list[str]]:
    """Yields bcc's command. It seeks the headers of `guest --headers yes` under /lib/modules."""
    release = os.uname().release
    sh("modprobe", "-a", "nfsv3", "sch_netem", "nf_tables")
    links = Path(tempfile.mkdtemp(), release)
    links.mkdir()
    sources = Path(os.environ["LAB_HEADERS"], "usr/src")
    (links / "build").symlink_to(sources / f"linux-headers-{release}")
    (links / "source").symlink_to(next(sources.glob("*-common")))
    sh("mount", "--bind", links.parent, "/lib/modules")
    try:
        yield ["/usr/bin/python3", "-u", "/usr/sbin/offwaketime-bpfcc"]
    finally:
        sh("umount", "/lib/modules")
