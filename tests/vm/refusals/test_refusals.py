"""Kernels that refuse a program, lack what we read, or are too old."""

from stalls.disguises import edited_btf, hide_module_btf
from support import Watch, assert_refused, near, run_tool, stalled_afresh, total_ns, traced


def test_a_refused_program_costs_only_its_feature(undo):
    with edited_btf(undo) as btf:
        btf.change("module.name", "absent")
    trace = stalled_afresh("lease-recovery")
    assert trace.lines[-1].waker == "127.0.0.1-manager"
    assert total_ns(trace.lines) == near(trace.victim_off_cpu_ns("openat"), 0.10)
    (note,) = (note for note in trace.json["notes"] if "refused" in note)
    assert note == (
        "The kernel refused the probe for modules that load later: its BTF has no struct "
        "module.name. Waits in those go unseen; the rest is traced."
    )
    assert "libbpf" not in trace.stderr and note in run_tool("check").stdout
    Watch(undo).until_said(note)


def test_a_refused_core_is_one_plain_line(undo, still_answers):
    with edited_btf(undo) as btf:
        btf.hide("nivcsw")
    words = "refused the probe for waits", "task_struct.nivcsw", "`now` and `explain` still work"
    assert_refused(run_tool("-f", 1), *words)
    assert run_tool("check").returncode == 1
    still_answers()


def test_too_old(undo, still_answers):
    with edited_btf(undo) as btf:
        btf.hide("bpf_ringbuf")
    for command in ["-f", 1], ["top", 1], ["events", 1], ["watch", "--dir", "/dev/shm/old"]:
        assert_refused(run_tool(*command), "too old", "5.10", "`now` and `explain` still work")
    assert "NO   recent enough" in run_tool("check").stdout
    still_answers()


def test_without_any_rpc_types_the_waits_remain(undo):
    hide_module_btf(undo)
    with edited_btf(undo) as btf:
        btf.hide("rpc_task", "nfs_client")
    trace = stalled_afresh("lease-recovery")
    assert trace.json["causes"][0]["id"] == "state-recovery"
    assert total_ns(trace.lines) == near(trace.victim_off_cpu_ns("openat"), 0.10)
    (seen,) = trace.json["slow_opens"]
    assert seen["file"].endswith("/style.css") and not any(wait["rpc"] for wait in seen["waits"])
    for text in " ".join(trace.json["notes"]), run_tool("check").stdout:
        assert "RPCs are unknown" in text and "Why the state manager ran is unknown" in text
    assert_refused(run_tool("top", 1), "NFS's operations", "rpc_task", "still works")


def test_a_tracepoint_with_other_arguments_is_left_alone_and_named(lab, undo):
    lab.mount()
    with edited_btf(undo) as btf:
        btf.rename_type("btf_trace_sched_wakeup_new", "btf_trace_rpc_task_sleep")
    words = "did not attach: this kernel's tracepoint rpc_task_sleep has other arguments"
    assert words in " ".join(traced("-p", 1, "100ms").json["notes"])
    assert words in run_tool("check").stdout
