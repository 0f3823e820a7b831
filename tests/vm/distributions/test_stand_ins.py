"""Kernels that the lab can't boot. Its nearest one is given the differences in their source."""

import json

import pytest

from stalls.disguises import POINTER, STRUCT, edited_btf, hide_symbols
from stalls.harness import KERNEL
from support import near, run_tool, stalled_afresh, total_ns


def rhel_8(btf):
    """Its stable ABI moves fields into unions, and into an extension of the task."""
    name, exec_id = btf.name("task_struct_rh"), "task_struct.self_exec_id"
    member = btf.name("self_exec_id"), btf.type_of(exec_id), btf.offset_of(exec_id)
    extension = btf.add(name, STRUCT << 24 | 1, member[2] // 8 + 8, *member)
    # The pointer lies over that to the group's leader, whose count is the real one.
    leader = btf.offset_of("task_struct.group_leader")
    btf.change(exec_id, "task_struct_rh", btf.add(0, POINTER << 24, extension), leader)
    btf.wrap_in_union("rw_semaphore.owner", "owner")
    btf.wrap_in_union("kernfs_node.id", "id")


def rhel_8_4(btf, undo):
    rhel_8(btf)
    hide_symbols(undo, "bpf_this_cpu_ptr")


def rhel_8_6(btf, undo):
    rhel_8(btf)
    btf.wrap_in_union("task_struct.state", "__state", btf.type_of("task_struct.flags"))


def linux_5_14_with_its_tree(btf, undo):
    """The half of RHEL 9.0 and Ubuntu's 5.15 that is like 5.10: mappings in a real rb-tree."""
    btf.change("task_struct.state", "__state", btf.type_of("task_struct.flags"))


def ubuntu_5_15(btf, undo):
    """The half that is like 6.1. The rb-tree is a pretence, so user frames have no names."""
    btf.change("mm_struct.mm_mt", "mm_rb", btf.type_of("rb_root_cached.rb_root"))
    btf.change("vm_area_struct.shared", "vm_rb", btf.type_of("sched_entity.run_node"))
    btf.hide("maple_tree", "maple_range_64", "maple_arange_64", "maple_type")
    btf.change("kthread.full_name", "absent")
    btf.change("task_struct.set_child_tid", "absent")
    btf.change("task_struct.worker_private", "set_child_tid")


def rhel_9_0(btf, undo):
    ubuntu_5_15(btf, undo)
    hide_symbols(undo, "bpf_task_pt_regs")
    # It has no such tracepoint. An unusable one is as near as an edit can come.
    btf.rename_type("btf_trace_sched_wakeup_new", "btf_trace_nfsd_fh_verify")


def rhel_9_5(btf, undo):
    btf.hide("backing_file")


# Amazon Linux 2 differs from Debian's 5.10, and 2023 from its 6.1, in nothing that we read.
STAND_INS = {
    "5.10": [rhel_8_4, rhel_8_6, linux_5_14_with_its_tree],
    "6.1": [ubuntu_5_15, rhel_9_0],
    "6.12": [rhel_9_5],
}


@pytest.mark.parametrize("disguise", STAND_INS[KERNEL])
def test_every_feature_loads_and_the_main_job_is_right(disguise, undo):
    with edited_btf(undo) as btf:
        disguise(btf, undo)
    trace = stalled_afresh("lease-recovery", "--on-cpu")
    waits = trace.having("nfs4_atomic_open")
    line = max(waits, key=lambda line: line.us)
    assert line.waker == "127.0.0.1-manager"
    # One note, for the user stacks that the pretended tree does not lead to.
    lost = ["unwind-missed"] if KERNEL == "6.1" else []
    assert (list(trace.json["losses"]), len(trace.json["notes"])) == (lost, len(lost))
    assert total_ns(waits) == near(trace.victim_off_cpu_ns("openat"), 0.10)
    assert "lease-expired" in trace.json["causes"][0]["chain"][0]["reasons"]
    (seen,) = trace.json["slow_opens"]
    assert seen["file"].endswith("/style.css") and seen["waits"][-1]["rpc"]["op"].startswith("OPEN")
    assert ("Py_BytesMain" in line.blocked) == (KERNEL != "6.1")

    check = run_tool("check").stdout
    assert "yes  top and events\n" in check and "refused" not in check, check
    assert "did not attach" not in check, check
    assert json.loads(run_tool("now", "--format", "json").stdout)["notes"] == []
