"""What `top --nfsd` takes from a GETATTR storm, beside bpftrace. Runs under `--cpus counted`."""

from contextlib import ExitStack
from pathlib import Path

from stalls.harness import LabError, Run
from stalls.programs import TOOL, Workload

from .measure import running

# Long enough to include the reading of the kernel's table, once a second.
ROUNDS, STATS_PER_ROUND = 1500, 21
TARGET = 0.05
ONE_LINERS = {
    "3": "tracepoint:sunrpc:svc_process { @[str(args->procedure)] = count(); }",
    "4.1": "tracepoint:nfsd:nfsd_compound_status { @[str(args->name)] = count(); }",
}
SAY_WHEN_READY = 'interval:s:1 /!@ready/ { @ready = 1; printf("Tracing\\n"); }'


def per_stat(paths: list[Path]) -> float:
    return Workload("storm", ROUNDS, *paths).finish()[0] / ROUNDS / STATS_PER_ROUND


def traced(paths: list[Path], argv: list[str]) -> float:
    with running(argv, rest_s=0.5) as (tracer, _):
        cost = per_stat(paths)
    if b"GETATTR" not in tracer.stdout:
        raise LabError(f"{argv[0]} counted no GETATTR")
    return cost


def main() -> None:
    print("| NFS | Untraced | `top --nfsd` | Throughput lost | bpftrace | Throughput lost | |")
    print("|---|---|---|---|---|---|---|")
    for vers, one_liner in ONE_LINERS.items():
        with ExitStack() as undo:
            paths = Run("bench", vers, [], undo).mount("hot", "warm", "cold", options="noac")
            plain = per_stat(paths)
            ours = traced(paths, [TOOL, "top", "--nfsd"])
            theirs = traced(paths, ["bpftrace", "-B", "line", "-e", one_liner + SAY_WHEN_READY])
        costs = " | ".join(f"{cost:,.0f} | {1 - plain / cost:.1%}" for cost in (ours, theirs))
        verdict = "holds" if 1 - plain / ours <= TARGET else "MISSED"
        print(f"| {vers} | {plain:,.0f} | {costs} | {verdict} |", flush=True)


main()
