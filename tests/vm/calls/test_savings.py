"""Each predicted saving is what remounting really saves, and no other advice is given."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from stalls import chatty
from stalls.chatty import CASES, ROUND_TRIP_MS, remount, wall_ns
from stalls.harness import EXPORT, rpc_counts, until_blocked_in
from stalls.programs import WORKLOADS
from support import (
    near,
    run_tool,
    source_line,
    traced,
    tracing,
    versions,
)

BLAMING = {"cache-attributes", "cache-names", "buffer-writes", "larger-reads"}


def usually(cases, but):
    """Those others run only with --full."""
    return [pytest.param(it, marks=[pytest.mark.full] * (it in but)) for it in cases]


@pytest.fixture
def far(site, lab):
    lab.without_directory_delegations()
    site.delay(ROUND_TRIP_MS)
    return site


def profiled(command, *flags, name=None):
    trace = traced("--scope", "nfs", *flags, "--", *command)
    if name:
        shutil.copy(trace.path("offwake"), Path(os.environ["OUT"], f"{name}.offwake"))
    return trace


def advice(trace):
    return [saving["id"] for saving in trace.json["savings"]]


def assert_counts_agree(trace, before, after):
    """The kernel may renew its lease or return a delegation just outside the window."""
    counted = {op: after[op] - before[op] for op in after if after[op] > before[op]}
    profile = trace.json["profile"]
    for op in "SEQUENCE", "RENEW":
        counted.pop(op, None)
    ops = {op: n + profile["background_ops"].get(op, 0) for op, n in profile["ops"].items()}
    ops.pop(
        "GETACL", None
    )  # NFSv3's ACLs are a protocol of their own, which mountstats leaves out.
    missing = [counted.get(op, 0) - ops.get(op, 0) for op in counted.keys() | ops.keys()]
    skipped = trace.unavoidable_skips()
    assert min(missing) == 0 and sum(missing) <= skipped, (ops, counted)


@versions("4.1", full=["3"])
@pytest.mark.parametrize("name", usually(CASES, but=["python", "no-names", "writes"]))
def test_the_first_advice_is_right_and_so_is_its_figure(name, vers, far):
    case = CASES[name]
    command = case.prepare(far.point)

    remount(far, vers)
    mended = profiled(command, name=f"{name}-{vers}-mended")
    assert not BLAMING & set(advice(mended))
    assert "mount-options" not in [cause["id"] for cause in mended.json["root_causes"]]
    remount(far, vers)
    mended_ns = wall_ns(command)

    remount(far, vers, case.option)
    slow_ns = wall_ns(command)
    remount(far, vers, case.option)
    before = rpc_counts(far.point)
    slow = profiled(command, name=f"{name}-{vers}")
    assert_counts_agree(slow, before, rpc_counts(far.point))
    first = slow.json["savings"][0]
    print(f"{name}, NFS {vers}: predicted {first['saves_ns']}, saved {slow_ns} - {mended_ns}")
    assert first["option"] == (case.listed or case.option)
    assert first["option"] in Path("/proc/mounts").read_text().replace(" ", ",").split(",")
    assert case.option in first["change"] and slow.json["next"] == first["change"]
    assert first["saves_ns"] == near(slow_ns - mended_ns, 0.25)
    assert slow.json["root_causes"][0]["id"] == "mount-options"
    assert not slow.own_losses()

    diff = run_tool("diff", slow.path("offwake"), mended.path("offwake"), "--format", "json")
    diff = json.loads(diff.stdout)
    assert diff["predictions"][0]["came_true"] and not diff["normalized"]


@pytest.mark.parametrize("option", usually(["lookupcache=none", "rsize=4096"], but=["rsize=4096"]))
def test_an_option_that_costs_this_work_nothing_is_not_blamed(option, far):
    """Each name is new and each file is made once, in the current directory."""
    remount(far, "4.1", option)
    script = f"cd {far.point}; for n in {{1..60}}; do : >new-{far.number}-$n; done"
    trace = profiled(["bash", "-c", script])
    assert advice(trace) == ["less-latency"]


@pytest.mark.parametrize(
    ("option", "flags"),
    [
        ("sync", "oflag=sync"),
        pytest.param("sync", "oflag=direct", marks=pytest.mark.full),
        pytest.param("async", "oflag=dsync", marks=pytest.mark.full),
    ],
)
def test_writes_that_the_program_wants_synchronous_are_not_the_mounts_fault(option, flags, far):
    remount(far, "4.1", option)
    trace = profiled([*chatty.small_writes(far.point), flags, "count=100"])
    assert advice(trace) == ["less-latency"]
    assert trace.json["calls"][0]["reasons"] == {"synchronous-write": 100}


def test_a_program_that_syncs_each_write_gains_nothing_without_sync(far):
    remount(far, "4.1", "sync")
    loop = "for _ in range(60): os.write(fd, b'x'); os.fsync(fd)"
    script = f"import os\nfd = os.open('{far.point}/journal', os.O_CREAT | os.O_WRONLY)\n{loop}"
    assert advice(profiled(["/usr/bin/python3", "-Sc", script])) == ["less-latency"]


def test_small_scattered_reads_do_not_need_a_larger_rsize(far):
    chatty.sequential_read(far.point)
    remount(far, "4.1", "rsize=4096")
    loop = "for n in range(100): os.pread(fd, 4096, n * 37 % 100 << 17)"
    script = (
        f"import os\nfd = os.open('{far.point}/large', 0)\nos.posix_fadvise(fd, 0, 0, 1)\n{loop}"
    )
    assert advice(profiled(["/usr/bin/python3", "-Sc", script])) == ["less-latency"]


def test_larger_reads_do_not_help_on_a_full_link(site):
    command = chatty.sequential_read(site.point)
    site.shape("inward", "delay", f"{ROUND_TRIP_MS}ms", "rate", "40mbit")
    remount(site, "4.1", "rsize=4096")
    assert advice(profiled([*command, "count=4"])) == []


def predicted_read_ahead(site, name=None):
    command = chatty.sequential_read(site.point, "64k")
    remount(site, "4.1")
    (saving,) = profiled(command, name=name).json["savings"]
    assert (saving["id"], saving["option"]) == ("longer-read-ahead", None)
    return saving, command


def saved_by_read_ahead_ns(site, command):
    remount(site, "4.1")
    slow_ns = wall_ns(command)
    remount(site, "4.1")
    device = os.stat(site.point).st_dev
    Path(f"/sys/class/bdi/0:{os.minor(device)}/read_ahead_kb").write_text("15360")
    return slow_ns - wall_ns(command)


@pytest.mark.full
@pytest.mark.parametrize("round_trip_ms", [ROUND_TRIP_MS, 5 * ROUND_TRIP_MS])
def test_short_read_ahead(round_trip_ms, site):
    """Near, the mended read is limited by the CPU. Far, it is limited by round trips."""
    site.delay(round_trip_ms)
    saving, command = predicted_read_ahead(site)
    saved_ns = saved_by_read_ahead_ns(site, command)
    print(f"read-ahead: predicted {saving['saves_ns']}, saved {saved_ns}")
    assert saving["saves_ns"] == near(saved_ns, 0.25)


def test_a_busy_cpu_gives_read_ahead_a_second_figure_and_the_truth_lies_between(far):
    saving, command = predicted_read_ahead(far, name="read-ahead")
    saved_ns = saved_by_read_ahead_ns(far, command)
    least_ns, most_ns = saving["with_busy_cpus_ns"], saving["saves_ns"]
    print(f"read-ahead: predicted {least_ns} to {most_ns}, saved {saved_ns}")
    assert "CPUs were busy" in saving["change"] and least_ns > saved_ns / 4
    assert min(max(saved_ns, least_ns), most_ns) == near(saved_ns, 0.25)


def test_a_cpu_that_is_busy_outside_the_kernel_does_not_limit_read_ahead(site, undo):
    site.delay(5 * ROUND_TRIP_MS)
    spinner = subprocess.Popen(["nice", "-19", "sh", "-c", "while :; do :; done"])
    undo.callback(spinner.wait)
    undo.callback(spinner.kill)
    saving, _ = predicted_read_ahead(site)
    assert saving["with_busy_cpus_ns"] is None and "CPU" not in saving["change"]


@versions("4.1", full=["3"])
def test_nothing_but_latency_helps_tar_and_rm_and_each_wait_has_its_file(vers, far):
    command = chatty.untar(far.point)
    for name, argv in ("tar", command), ("rm", ["rm", "-r", command[2]]):
        remount(far, vers)
        before = rpc_counts(far.point)
        trace = profiled(argv, name=f"{name}-{vers}")
        assert_counts_agree(trace, before, rpc_counts(far.point))
        assert advice(trace) == ["less-latency"] and "Only less latency" in trace.json["next"]
        assert sum(file["blocked_ns"] for file in trace.json["files"]) == trace.json["blocked_ns"]
        on_mount = run_tool("report", trace.path("offwake"), "--mount", far.point, "--format=json")
        assert json.loads(on_mount.stdout)["blocked_ns"] == trace.json["blocked_ns"]
    unlinks = trace.json["calls"][0]
    assert (unlinks["call"], unlinks["count"]) == ("unlinkat", 75 + 5)
    files = {file["file"] for file in trace.json["files"]}
    assert {f"{command[2]}/src/d2/f{n}.c" for n in range(25)} <= files


def test_an_outage_is_not_laid_to_an_option(far, lab):
    (EXPORT / "hot").touch()
    remount(far, "4.1", "actimeo=0")

    def work():
        for n in range(6):
            (far.point / "hot").stat()
            if n == 4:  # So the next RPC, which hangs, is one that a cache would have spared.
                far.drop()

    far.undo.callback(far.on_router, "nft", "flush ruleset")
    victim = lab.task("victim", work)
    with tracing("--scope", "nfs", "-p", victim.pid, ends_itself=True) as trace:
        victim.release()
        time.sleep(1)
        until_blocked_in(victim.pid, "rpc_wait_bit_killable")
        time.sleep(1.5)
        far.on_router("nft", "flush ruleset")
        victim.finish()
    assert trace.json["longest_ns"] > 1e9 and advice(trace) == []


def test_identical_calls_are_counted_singly_and_laid_to_their_line(far):
    (EXPORT / "hot").touch()
    remount(far, "4.1", "actimeo=0")
    command = [WORKLOADS / "asker", far.point / "hot", far.point]
    trace = profiled(command, "--unwind", "full", "--lines", name="lines")
    counts = {each["call"].removeprefix("new"): each["count"] for each in trace.json["calls"]}
    assert counts == {"fstatat": 40, "statfs": 10} and not trace.json["slow_calls"]
    lines = [(each["function"], each["line"]) for each in trace.json["profile"]["lines"]]
    assert lines == [
        ("ask_often", f"asker.c:{source_line('asker.c', 'often')}"),
        ("ask_seldom", f"asker.c:{source_line('asker.c', 'seldom')}"),
    ]
