"""Hosts on which there is nothing to see, or no way to see it."""

import re
from pathlib import Path

from stalls.harness import KERNEL, sh, unmount
from support import assert_refused, near, run_tool, total_ns, traced, tracing

LACKS = {
    "5.10": ["module BTF", "top and events with --nfsd"],
    "rt": ["lock holders"],
    "newest": ["preempt count"],
}


def test_hidden_kallsyms(lab):
    lab.tune("/proc/sys/kernel/kptr_restrict", 2)
    assert_refused(run_tool("-f", 1), "kallsyms", "kptr_restrict=1")


def test_no_btf(undo):
    sh("mount", "-t", "tmpfs", "empty", "/sys/kernel/btf")
    undo.callback(sh, "umount", "/sys/kernel/btf")
    assert_refused(run_tool("-f", 1), "no BTF", "CONFIG_DEBUG_INFO_BTF")


def test_no_opens(lab, start):
    lab.mount()
    trace = traced("-p", start("pingpong", 1, 1).pid, "100ms")
    assert trace.stdout == "" and trace.json["waits"] == 0
    for text in trace.stderr, trace.summary, trace.path("svg").read_text():
        assert "No opens blocked" in text


def test_check_lists_mounts_and_this_kernels_lacks(lab):
    lab.mount()
    result = run_tool("check")
    lacks = re.findall(r"^  NO   (.*?):", result.stdout, re.MULTILINE)
    assert (result.returncode, lacks) == (0, LACKS.get(KERNEL, [])), result.stdout
    assert "/mnt/nfs  127.0.0.1:/  NFSv4.1" in result.stdout


def test_without_an_nfs_module_and_when_one_loads_later(lab, start):
    unmount()
    loaded = Path("/proc/modules").read_text()
    sh("rmmod", *(name for name in ("nfsv3", "nfsv4", "nfs") if f"\n{name} " in f"\n{loaded}"))
    assert "No NFS module" in traced("100ms").stderr

    with tracing("--comm", "opener") as trace:
        (path,) = lab.mount("page")
        lab.open_on_server(path)
        victim = start("opener", 10, path)
        lab.slow_network(400)
        _, off_cpu_ns = victim.finish()
    # Ten opens, and between them nine closes, which are left out. The exit closes the last.
    assert total_ns(trace.lines) == near(off_cpu_ns * 10 / 19, 0.05)
    assert trace.lines == trace.having("nfs4_atomic_open")
    assert trace.json["left_out"][0]["function"] == "nfs_file_release"
