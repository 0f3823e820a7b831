"""Local files pass no probe, and any number of files on NFS fits in the same memory."""

import contextlib
import mmap
import os
import re
import time
from pathlib import Path

import pytest

from stalls.harness import EXPORT, KERNEL, rpc_counts, until
from support import Watch, near, tracing

DOCUMENTED_KIB = 100 << 10
FLOODS = [6000]
if KERNEL == "6.1":  # Slow, and a test of our memory rather than of the kernel.
    FLOODS.append(pytest.param(1_000_000, marks=pytest.mark.full))


def runs_of_programs(pid):
    """But for the scheduler's and the census, which like an fentry are of type 26."""
    counts = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            info = dict(re.findall(r"(\w+):\t(\S+)", path.read_text()))
            if "run_cnt" in info and info["prog_type"] != "26":
                counts[info["prog_id"]] = int(info["run_cnt"])
    return sum(counts.values())


def test_local_files_pass_no_probe(lab, undo):
    lab.vers = "3"  # Which renews no lease meanwhile.
    (remote,) = lab.mount("page")
    lab.tune("/proc/sys/kernel/bpf_stats_enabled", 1)
    watch, rounds = Watch(undo), 300

    def runs_for(path):
        before = runs_of_programs(watch.process.pid)
        for _ in range(rounds):
            with path.open("w+b", buffering=0) as file:
                file.write(b"x")
                os.fsync(file.fileno())
                mmap.mmap(file.fileno(), 1)[0]
            path.stat()
            path.unlink()
        return runs_of_programs(watch.process.pid) - before

    assert not re.search(r" bpf_trampoline_\d", Path("/proc/kallsyms").read_text())
    assert runs_for(Path("/dev/shm/local")) == 0
    assert runs_for(remote) > 5 * rounds


@pytest.mark.parametrize("files", FLOODS)
def test_a_flood_of_files(files, lab):
    lab.vers = "3"
    top = lab.mount("existing")[0].parent
    directories = min(files // 3, 10_000)
    for n in range(directories):
        (EXPORT / top.name / str(n)).mkdir()

    def crawl():
        for n in range(files):
            os.access(f"{top}/{n % directories}/{n}", os.F_OK)

    if files == FLOODS[0]:  # On loopback most replies come before the task can sleep.
        lab.slow_network(2)
    victim, before = lab.task("crawler", crawl), rpc_counts()
    with tracing("--scope", "nfs", "--comm", "crawler") as trace:
        victim.release()
        victim.finish()
        status = Path(f"/proc/{trace.tracer.process.pid}/status").read_text()
    peak_kib = int(status.split("VmHWM:")[1].split()[0])
    print(f"{files} files: peak {peak_kib} KiB, {trace.path('offwake').stat().st_size} bytes saved")
    assert peak_kib < DOCUMENTED_KIB and trace.own_losses() == {"detail-trimmed"}
    lookups = rpc_counts()["LOOKUP"] - before["LOOKUP"]
    assert trace.json["profile"]["ops"]["LOOKUP"] == lookups >= files + directories
    on_mount_ns = sum(it["blocked_ns"] for it in trace.json["files"] if it["mount"] == "/mnt/nfs")
    assert on_mount_ns == near(trace.json["blocked_ns"], 1e-9)


def test_the_recorder_exports_what_it_costs(lab, start):
    def cost(name):
        found = re.search(rf"^offwake_nfs_{name} (.*)", watch.metrics(), re.MULTILINE)
        return found and float(found[1])

    def timed_by_the_kernel_s():
        fields = Path(f"/proc/{watch.process.pid}/stat").read_text().split()
        return sum(map(int, fields[13:17])) / os.sysconf("SC_CLK_TCK")

    shares = []
    for rounds in 0, 10**9:
        game = start("pingpong", rounds, 1)
        game.go()
        watch = Watch(lab.undo, "--listen", 0, "--scope", "all")
        until("a sample", lambda: time.sleep(0.3) or cost("probe_cpus"))
        shares.append(cost("probe_cpus"))
        game.kill()
        before_s, updated = timed_by_the_kernel_s(), cost("cpu_seconds_total")
        until("an update", lambda was=updated: time.sleep(0.3) or cost("cpu_seconds_total") > was)
        time.sleep(1.5)
        assert before_s <= cost("cpu_seconds_total") <= timed_by_the_kernel_s() + 0.04
        assert watch.stop() == 0
    idle, busy = shares
    assert 3 * idle < busy < os.cpu_count()
