"""Costs in instructions, beside empty programs and bcc. Runs under `guest --cpus counted`."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from stalls.harness import Run
from stalls.programs import TOOL, WORKLOADS, Workload, bcc_offwaketime

from .measure import row, running, status_bytes, take_turns

ROUND_TRIPS, OPENS, REPEATS = 10_000, 1_000, 3
CGROUPS = Path("/sys/fs/cgroup")


@dataclass
class Cost:
    added: float
    start_s: float
    peak_bytes: int


def round_trip() -> float:
    games = (Workload("pingpong", ROUND_TRIPS, 1, preexec_fn=take_turns) for _ in range(REPEATS))
    return statistics.median(game.finish()[0] for game in games) / ROUND_TRIPS


def ping_pong_cost(argv: list[str], untraced: float) -> Cost:
    # A cgroup counts the maps and the helper processes, but not files that are cached already.
    group = Path(tempfile.mkdtemp(dir=CGROUPS))
    enter = ["/bin/sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "-"]
    with running([*enter, *argv], rest_s=2) as (tracer, start_s):
        added = round_trip() - untraced
        mapped_files = status_bytes(tracer.process.pid, "RssFile")
    return Cost(added, start_s, int((group / "memory.peak").read_text()) + mapped_files)


def open_and_close(path: Path, tracer: list[str]) -> float:
    openers = [Workload("opener", OPENS, path) for _ in range(REPEATS)]
    with ExitStack() as stack:
        if tracer:
            pids = ",".join(str(opener.pid) for opener in openers)
            stack.enter_context(running([*tracer, "-p", pids], rest_s=2))
        return statistics.median(opener.finish()[0] for opener in openers) / OPENS


def bystanders(lab: Run, path: Path, untraced: float) -> dict[str, Cost]:
    """Each scope's cost while another task is blocked in an open."""
    stuck = lab.task("stuck", path.read_bytes)
    revive = lab.kill_server()
    stuck.release_until_in("nfs4_atomic_open")
    costs = {s: ping_pong_cost([TOOL, "-f", "--scope", s], untraced) for s in ("open", "nfs")}
    began = time.monotonic()
    subprocess.run([TOOL, "now"], check=True, stdout=subprocess.DEVNULL)
    row("`now`, millions", (time.monotonic() - began) * 1e3, "a second", 1000, 1)
    revive()
    stuck.finish()
    return costs


def compare_with_bcc(bcc: list[str], path: Path, untraced: float, idle: dict[str, Cost]) -> None:
    ours = [TOOL, "--format", "stacks"]
    opens = [open_and_close(path, argv) for argv in ([], ours, bcc)]
    row("NFS open and close, `-p`", opens[1] - opens[0], "bcc", opens[2] - opens[0], 1)
    for flags in [], ["-m", "1000"]:
        mine = ping_pong_cost([*ours, "--scope", "all", *flags], untraced)
        theirs = ping_pong_cost([*bcc, *flags], untraced)
        row(f"Traced, `{' '.join(['--scope all', *flags])}`", mine.added, "bcc", theirs.added, 1)
        if not flags:
            for scope, cost in idle.items():
                row(f"Bystander, `--scope {scope}`", cost.added, "bcc", theirs.added, 1 / 25)
    # Against bcc's last run, when its files are cached.
    for scope, cost in ("all", mine), ("nfs", idle["nfs"]):
        flag = f"`--scope {scope}`"
        row(f"Start, {flag}, millions", cost.start_s * 1e3, "bcc", theirs.start_s * 1e3, 1 / 5)
        row(f"Peak KiB, {flag}", cost.peak_bytes / 1024, "bcc", theirs.peak_bytes / 1024, 1 / 4)
    print(f"\nUntraced, an open and close takes {opens[0]:,.0f} instructions.")


def main() -> None:
    (CGROUPS / "cgroup.subtree_control").write_text("+memory")
    with ExitStack() as undo:
        lab = Run("bench", "4.1", [], undo)
        unreachable, path = lab.mount("unreachable", "page")
        lab.open_on_server(path)
        untraced = round_trip()
        print("| Work | Added instructions | Peer | Ratio | Target | |\n|---|---|---|---|---|---|")
        empty = ping_pong_cost([str(WORKLOADS / "empty_probes")], untraced)
        idle = bystanders(lab, unreachable, untraced)
        for scope, cost in idle.items():
            row(f"Bystander, `--scope {scope}`", cost.added, "empty", empty.added, 1.5)
        if "--no-bcc" not in sys.argv:
            with bcc_offwaketime() as bcc:
                compare_with_bcc(bcc, path, untraced, idle)
        print(f"Untraced, a pipe round trip takes {untraced:,.0f} instructions.")


main()
