"""The main job on kernels that lack things. This boot's modules have no BTF."""

from pathlib import Path

from stalls.disguises import cover
from stalls.harness import KERNEL, sh, until_blocked_in
from support import (
    USUAL_NOTES,
    assert_refused,
    near,
    other_notes,
    own_losses,
    run_tool,
    stalled,
    total_ns,
    tracing,
)


def test_without_module_btf():
    assert not Path("/sys/kernel/btf/sunrpc").exists()
    check = run_tool("check")
    assert check.returncode == 0
    assert "NO   module BTF" in check.stdout
    trace = stalled("lease-recovery")
    assert trace.lines[-1].waker == "127.0.0.1-manager"
    assert total_ns(trace.lines) == near(trace.victim_off_cpu_ns("openat"), 0.10)
    (slow,) = trace.json["slow_opens"]
    assert slow["file"].endswith("/style.css") and slow["server"] == "127.0.0.1"
    rpc = slow["waits"][-1]["rpc"]
    assert rpc["op"].startswith("OPEN") and rpc["round_trip_ns"] == near(600e6, 0.10)
    assert "lease-expired" in trace.json["causes"][0]["chain"][0]["reasons"]
    assert not own_losses(trace.json) and other_notes(trace.json) == USUAL_NOTES


def test_a_pile_up_of_opens_loses_nothing(lab, start):
    victim = start("opener", 1, *lab.mount(*(f"page-{n}" for n in range(40))))
    with tracing("-p", victim.pid, ends_itself=True) as trace:
        lab.slow_network(1000)
        _, off_cpu_ns = victim.finish()
    assert not trace.own_losses()
    results = [each["result"] for each in trace.json["slow_opens"]]
    assert set(results) - {None} == {"OK"} and results.count(None) <= trace.unavoidable_skips()
    assert trace.json["blocked_ns"] + trace.json["runqueue_ns"] == near(off_cpu_ns, 0.05)
    assert len(trace.capture["slow_opens"]) == 40


def test_without_any_entry_probe_the_back_off_is_still_seen(lab, undo):
    if KERNEL == "newest":  # Its ftrace can't be switched off.
        cover(undo, Path("/sys/bus/event_source/devices/kprobe/type"), b"9999\n")
    else:
        lab.tune("/proc/sys/kernel/ftrace_enabled", 0)
    trace = stalled("server-delay")
    assert trace.json["causes"][0]["id"] == "server-delay"
    assert total_ns(trace.lines) == near(trace.victim_off_cpu_ns("openat"), 0.10)
    assert "on NFSv3 have no result" in trace.summary
    assert trace.json["slow_opens"][0]["duration_ns"] == near(trace.victim_ns("openat"), 0.10)


def test_a_container_under_cgroup_version_1(lab, start, tmp_path, undo):
    sh("mount", "-t", "cgroup", "-o", "pids", "pids", tmp_path)
    undo.callback(sh, "umount", tmp_path)
    group = tmp_path / "docker" / ("c0ffee" + "0" * 58)
    group.mkdir(parents=True)
    inside, outside = (start("opener", 1, path) for path in lab.mount("in", "out"))
    (group / "cgroup.procs").write_text(str(inside.pid))
    lab.kill_server()
    for victim in inside, outside:
        undo.callback(victim.kill)
        victim.go()
        until_blocked_in(victim.pid, "nfs4_atomic_open")
    with tracing("--container", "c0ffee") as trace:
        pass
    assert trace.pids() == {inside.pid}


def test_lockdown():
    """Last, since it lasts until the next boot."""
    sh("mount", "-t", "securityfs", "security", "/sys/kernel/security")
    Path("/sys/kernel/security/lockdown").write_text("confidentiality")
    assert_refused(run_tool("-f", 1), "lockdown", "lockdown=integrity")
    assert run_tool("check").returncode == 1
    sh("umount", "/sys/kernel/security")
    assert_refused(run_tool("-f", 1), "lockdown", "lockdown=integrity")
