"""Selections that take the whole system, which only the lab may trace."""

import tempfile
from pathlib import Path

from stalls.harness import KERNEL
from support import traced, tracing

CONTAINER = "5eed" + "1" * 60


def test_a_cgroup_and_a_container(lab, start):
    parent = Path(tempfile.mkdtemp(dir="/sys/fs/cgroup"))
    container = parent / f"cri-containerd-{CONTAINER}.scope"
    (container / "init").mkdir(parents=True)
    inside, beside, outside = (start("opener", 1, path) for path in lab.mount("a", "b", "c"))
    (container / "init/cgroup.procs").write_text(str(inside.pid))
    (parent / "cgroup.procs").write_text(str(beside.pid))
    lab.slow_network(20)
    with tracing("--cgroup", parent) as by_cgroup, tracing("--container", "5eed") as by_id:
        for victim in inside, beside, outside:
            victim.finish()
    assert by_cgroup.pids() == {inside.pid, beside.pid} and by_id.pids() == {inside.pid}


def test_kernel_threads_or_user_threads_and_never_the_idle_task():
    kernel, user = (traced("--scope", "all", flag, 1) for flag in ("-k", "-u"))
    long_name = "rcu_tasks_rude_" if KERNEL == "5.10" else "rcu_tasks_rude_kthread"
    assert {"kthreadd", "nfsd", long_name} <= kernel.tasks()
    assert "rpc.mountd" in user.tasks() and not kernel.tasks() & user.tasks()
    for trace in kernel, user:
        assert not any(task.startswith(("swapper", "offwake")) for task in trace.tasks())
        assert trace.json["longest_ns"] <= trace.json["window_ns"]
    for line in kernel.lines + user.lines:
        if any(frame.startswith(("asm_sysvec", "asm_common")) for frame in line.waker_frames):
            on_return = any(frame.startswith("irqentry_exit") for frame in line.waker_frames)
            assert line.waker in ("[hardirq]", "[timeout]") or on_return, line
