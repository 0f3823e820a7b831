"""The .deb, installed in the guest, with only the capabilities of its unit."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from stalls.harness import sh
from stalls.programs import PROJECT
from support import Watch, tracing

INSTALLED = "/usr/bin/offwake-nfs"


@pytest.fixture(scope="module")
def capabilities():
    (package,) = (PROJECT / "target/dist").glob("*_amd64.deb")
    # A database of its own: the host's is slow to read from here.
    Path("/run/dpkg/updates").mkdir(parents=True)
    Path("/run/dpkg/status").touch()
    sh("dpkg", "--admindir=/run/dpkg", "--install", package)
    unit = Path("/usr/lib/systemd/system/offwake-nfs.service").read_text()
    return re.search(r"^CapabilityBoundingSet=(.*)", unit, re.MULTILINE)[1].split()


def holding(capabilities):
    names = "".join(f",+{name.removeprefix('CAP_').lower()}" for name in capabilities)
    return ["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{names}"]


@pytest.fixture
def victim(lab, start):
    """Another user's process, blocked in an open."""
    (path,) = lab.mount("page")
    path.parent.chmod(0o755)
    program = Path("/dev/shm/deep")
    sh("install", PROJECT / "target/lab/deep", program)
    victim = start(program, 1, path, user=65534)
    os.stat(path)
    lab.kill_server()
    lab.undo.callback(victim.kill)
    victim.go()
    return victim


def main_job(victim, capabilities):
    with tracing(
        "-p", victim.pid, 1, tool=INSTALLED, prefix=holding(capabilities), ends_itself=True
    ) as trace:
        return trace


def test_the_main_job_and_the_recorder_run(capabilities, victim, undo):
    trace = main_job(victim, capabilities)
    assert trace.json["losses"] == {} and trace.json["notes"] == []
    assert trace.having("load_page")[0].blocked[0] == "_start"
    assert trace.json["slow_opens"][0]["waits"][0]["rpc"]["xid"]
    watch = Watch(undo, "--after", 1, tool=INSTALLED, prefix=holding(capabilities))
    watch.until_said("Saved")
    assert watch.stop() == 0


@pytest.mark.full
def test_the_unit_needs_each_of_its_capabilities(capabilities, victim):
    for dropped in capabilities:
        rest = [name for name in capabilities if name != dropped] + ["CAP_BPF", "CAP_PERFMON"]
        argv = [*holding(rest), INSTALLED, "-f", "-p", str(victim.pid), "1"]
        result = subprocess.run(argv, capture_output=True, text=True)
        assert re.search("Lost:|kallsyms|CAP_SYS_ADMIN", result.stderr), dropped
