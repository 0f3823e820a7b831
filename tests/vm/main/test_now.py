"""`now` on a convoy behind a dead server."""

import json
import os
from functools import partial
from pathlib import Path

import pytest

from support import run_tool


@pytest.fixture
def convoy(lab):
    """The holder of a directory's lock, and three tasks that queue for it."""
    directory = lab.mount("existing")[0].parent
    tasks = [
        lab.task(f"creator-{n}", partial(os.open, directory / f"new-{n}", os.O_CREAT))
        for n in range(4)
    ]
    lab.kill_server()
    # The holder has the highest PID, so that no accident of order puts it first.
    holder, *victims = reversed(tasks)
    holder.release_until_in("rpc_wait_bit_killable")
    for task in victims:
        task.release_until_in("path_openat")
    for task in tasks:
        lab.undo.callback(task.kill)
    return holder, victims


def now(**options):
    return json.loads(run_tool("now", "--format", "json", **options).stdout)


def test_the_holder_comes_before_its_victims(convoy):
    holder, victims = convoy
    first, *rest = now()["tasks"]
    assert (first["pid"], first["cause"], first["victims"]) == (holder.pid, "rpc-wait", 3)
    assert first["file"].endswith("/new-3") and first["rpc"]["op"] == "OPEN"
    assert {task["pid"] for task in rest} == {task.pid for task in victims}
    for task in rest:
        assert (task["cause"], task["mount"]) == ("vfs-lock", "/mnt/nfs")
        assert task["behind"]["pid"] == holder.pid
    text = run_tool("now").stdout
    print(text)
    assert text.index("rpc-wait on /mnt/nfs") < text.index("vfs-lock on /mnt/nfs")


def test_redaction_leaves_the_causes_and_no_name(convoy):
    for form in "summary", "json":
        text = run_tool("now", "--redact", "--format", form).stdout
        assert text.index("rpc-wait") < text.index("vfs-lock")
        assert not [name for name in ("creator", "/mnt", "new-", "127.0.0.1") if name in text], text


def test_proc_serves_where_bpf_does_not(convoy, lab):
    holder, victims = convoy
    lab.tune("/proc/sys/kernel/kptr_restrict", 2)
    report = now()
    causes = {task["pid"]: task["cause"] for task in report["tasks"]}
    assert causes == {holder.pid: "rpc-wait", **{task.pid: "vfs-lock" for task in victims}}
    assert report["tasks"][0]["pid"] == holder.pid and "/proc" in report["notes"][0]

    powerless = now(prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert "use sudo" in powerless["notes"][-1]


def test_each_change_to_a_directory_that_waits_for_its_lock_is_a_victim(lab):
    """Their stacks have no frame of NFS, and the function that takes the lock varies."""
    old, doomed = lab.mount("old", "doomed")
    holder = lab.task("holder", partial(os.open, old.with_name("created"), os.O_CREAT))
    changes = {
        "unlink": doomed.unlink,
        "rename": partial(old.rename, old.with_name("new")),
        "mkdir": old.with_name("made").mkdir,
        "rmdir": old.with_name("gone").rmdir,
        "symlink": partial(old.with_name("link").symlink_to, "old"),
    }
    tasks = {name: lab.task(name, change) for name, change in changes.items()}
    lab.kill_server()
    lab.undo.callback(holder.kill)
    holder.release_until_in("rpc_wait_bit_killable")
    for name, task in tasks.items():
        task.release_until_in(name)  # In sys_unlink, or where that is a tail call, do_unlinkat.
        stack = Path(f"/proc/{task.pid}/stack").read_text()
        assert "vfs-lock" in run_tool("explain", input=stack).stdout, stack
