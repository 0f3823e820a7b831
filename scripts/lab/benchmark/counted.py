"""Costs in instructions, beside empty programs and bcc. Runs under `guest --cpus counted`."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from stalls.harness import Run, remount, until
from stalls.programs import TOOL, WORKLOADS, Workload, bcc_offwaketime

from . import work
from .measure import mapped_file_bytes, row, running

CGROUPS = Path("/sys/fs/cgroup")
VERSION, MOUNTS = "4.1", 300
Work = Callable[[], float]
NAMES: dict[Work, str] = {
    work.local_open: "Open and close a local file",
    work.round_trip: "Pipe round trip",
    work.kinds_of_sleep: "64 kinds of sleep",
    work.untar: "Untar",
    work.import_modules: "Import",
}
ON_NFS: list[Work] = [work.untar, work.import_modules]
TRACE = [TOOL, "--format", "stacks"]
EMPTY = [str(WORKLOADS / "empty_probes")]
# What it costs only to be called at each sleep and each step of an RPC.
FLOOR = [*EMPTY, "--rpcs"]


@dataclass
class Cost:
    """A tracer's. `whole` is the CPU's work from its start to its exit, the workloads' included."""

    start_s: float = 0
    peak_bytes: int = 0
    whole: int = 0
    of: dict[Work, float] = field(default_factory=dict)


def measure(argv: list[str], works: list[Work]) -> Cost:
    if works[-1] in ON_NFS:
        # Delegations from earlier work would be returned in the middle of this.
        remount(VERSION, "hard")
    before_ns = work.busy_ns()
    if not argv:
        return Cost(of={each: each() for each in works}, whole=work.busy_ns() - before_ns)
    # A cgroup counts the maps and the helper processes, but not files that are cached already.
    group = Path(tempfile.mkdtemp(dir=CGROUPS))
    enter = ["/bin/sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "-"]
    with running([*enter, *argv], rest_s=2) as (tracer, start_s):
        cost = Cost(start_s, of={each: each() for each in works})
        cost.peak_bytes = mapped_file_bytes(tracer.process.pid)
    cost.whole = work.busy_ns() - before_ns
    # Linux 5.10 has no such file, and charges no maps to a cgroup.
    peak = group / "memory.peak"
    cost.peak_bytes = cost.peak_bytes + int(peak.read_text()) if peak.exists() else 0
    return cost


class Table:
    def __init__(self) -> None:
        local = measure([], [each for each in NAMES if each not in ON_NFS])
        self.on_nfs = measure([], ON_NFS)
        self.untraced = self.on_nfs.of | local.of
        print("| Work | Added instructions | Peer | Ratio | Target | |\n|---|---|---|---|---|---|")

    def add(self, flags: str, ours: Cost, targets: dict[Work, float], peer: str, its: Cost) -> None:
        for each, target in targets.items():
            added = [cost.of[each] - self.untraced[each] for cost in (ours, its)]
            row(f"{NAMES[each]}, {flags}", added[0], peer, added[1], target)

    def add_to_untraced(self, flags: str, argv: list[str], targets: dict[Work, float]) -> None:
        for each, figure in measure(argv, list(targets)).of.items():
            untraced = self.untraced[each]
            row(f"{NAMES[each]}, {flags}", figure - untraced, "untraced", untraced, targets[each])


def cost_of_now() -> tuple[float, float]:
    """The time that it takes, and the CPU's work in that."""
    began_ns, before_ns = time.monotonic_ns(), work.busy_ns()
    subprocess.run([TOOL, "now"], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic_ns() - began_ns, work.busy_ns() - before_ns


def bystanders(table: Table, lab: Run, path: Path) -> None:
    """Each scope's cost while another task is blocked in an open."""
    empty = measure(EMPTY, [work.round_trip])
    os.stat(f"{path.parent}/.")  # Cached, so that no lookup stalls first.
    stuck = lab.task("stuck", path.read_bytes)
    revive = lab.kill_server()
    stuck.release_until_in("nfs4_atomic_open")
    for scope in "open", "nfs":
        ours = measure([*TRACE, "--scope", scope], [work.round_trip])
        table.add(f"a bystander of `--scope {scope}`", ours, {work.round_trip: 1.2}, "empty", empty)
    row("`now`, with idle time, millions", cost_of_now()[0] / 1e6, "a second", 1000, 1)
    revive()
    stuck.finish()


def nfs_open(path: Path, tracer: list[str]) -> float:
    openers = work.openers(path)
    with ExitStack() as stack:
        if tracer:
            pids = ",".join(str(opener.pid) for opener in openers)
            stack.enter_context(running([*tracer, "-p", pids], rest_s=2))
        return work.per_round(openers, work.OPENS)


def beside_bcc(table: Table, bcc: list[str], path: Path) -> None:
    untraced, *traced, by_bcc = (nfs_open(path, argv) for argv in ([], TRACE, FLOOR, bcc))
    for name, figure in zip(("`-p`", "empty programs"), traced, strict=True):
        row(f"NFS open and close, {name}", figure - untraced, "bcc", by_bcc - untraced, 0.4)
    everything = [*TRACE, "--scope", "all"]
    busy: list[tuple[list[str], dict[Work, float]]] = [
        ([], {work.kinds_of_sleep: 0.6, work.round_trip: 0.6}),
        (["-m", "1000"], {work.round_trip: 1}),
    ]
    for flags, targets in busy:
        ours, its = (measure([*argv, *flags], list(targets)) for argv in (everything, bcc))
        table.add(f"`{' '.join(['--scope all', *flags])}`", ours, targets, "bcc", its)
    its = measure(bcc, ON_NFS)
    for scope, target in ("nfs", 0.2), ("all", 0.6):
        ours, flag = measure([*TRACE, "--scope", scope], ON_NFS), f"`--scope {scope}`"
        table.add(flag, ours, dict.fromkeys(ON_NFS, target), "bcc", its)
        added = [(cost.whole - table.on_nfs.whole) / 1e6 for cost in (ours, its)]
        row(f"Both from start to exit, {flag}, millions", added[0], "bcc", added[1], target)
        row(f"Start, {flag}, millions", ours.start_s * 1e3, "bcc", its.start_s * 1e3, 0.1)
        if its.peak_bytes:
            row(f"Peak KiB, {flag}", ours.peak_bytes / 1024, "bcc", its.peak_bytes / 1024, 0.15)


def blocked_on_many_mounts(lab: Run) -> None:
    opener = Workload("opener", 1, *work.mount_many(MOUNTS))
    lab.kill_server()
    opener.go()
    threads = list(Path(f"/proc/{opener.pid}/task").iterdir())
    until("the opens", lambda: all("nfs" in (it / "stack").read_text() for it in threads))
    row(f"`now` on {MOUNTS} mounts, millions", cost_of_now()[1] / 1e6, "a billion", 1000, 1.5)


def main() -> None:
    (CGROUPS / "cgroup.subtree_control").write_text("+memory")
    # From the first cgroup on, every allocation is accounted. The untraced runs must pay that too.
    (CGROUPS / "first").mkdir()
    with ExitStack() as undo:
        lab = Run("bench", VERSION, [], undo)
        unreachable, path = lab.mount("unreachable", "page", options="hard")
        lab.open_on_server(path)
        work.prepare()
        table = Table()
        watch = [TOOL, "watch", "--dir", "/run/incidents"]
        table.add_to_untraced("`--scope nfs`", [*TRACE, "--scope", "nfs"], {work.local_open: 0.01})
        on_nfs: dict[Work, float] = {work.untar: 0.08, work.import_modules: 0.04}
        table.add_to_untraced("`watch`", watch, {work.local_open: 0.01, **on_nfs})
        table.add_to_untraced("empty programs", FLOOR, on_nfs)
        bystanders(table, lab, unreachable)
        with bcc_offwaketime() as bcc:
            beside_bcc(table, bcc, path)
        blocked_on_many_mounts(lab)


if __name__ == "__main__":
    main()
