"""The packages, installed in the guest: with only the unit's capabilities, and under systemd."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import pytest

from stalls.harness import sh, until, until_blocked_in
from stalls.programs import PROJECT
from support import (
    USUAL_NOTES,
    Watch,
    other_notes,
    own_losses,
    report_of,
    run_tool,
    tracing,
)

INSTALLED = "/usr/bin/offwake-nfs"
NOBODY = 65534
# As the first process of its namespaces, knowing no unit but ours.
SYSTEMD = """
    mkdir /sys/fs/cgroup/booted /run/units
    echo $$ >/sys/fs/cgroup/booted/cgroup.procs
    cp /usr/lib/systemd/system/offwake-nfs.service /run/units
    printf '[Unit]\\nDefaultDependencies=no\\n[Service]\\nStandardOutput=file:/run/units/log' \
        | install -D /dev/stdin /run/units/offwake-nfs.service.d/alone.conf
    export container=lab SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH=/none
    exec unshare --pid --kill-child --mount-proc --cgroup sh -ec '
        umount /sys/fs/cgroup
        exec /lib/systemd/systemd --system --unit offwake-nfs.service'
"""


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
    drop = "setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{names}"
    return ["prlimit", "--memlock=unlimited", *drop]  # As the unit does, for Linux 5.10.


@pytest.fixture
def opener(lab):
    """A command that opens a file as another user. A new login must first ask for ACCESS."""
    (path,) = lab.mount("page")
    path.parent.chmod(0o755)
    sh("install", f"--owner={NOBODY}", PROJECT / "target/lab/deep", "/dev/shm")
    user = f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
    return "/usr/bin/setpriv", *user, "sh", "-c", "test -e $0 && exec /dev/shm/deep 1 $0", path


@pytest.fixture
def victim(lab, start, opener):
    victim = start(*opener)
    lab.kill_server()
    lab.undo.callback(victim.kill)
    victim.go()
    until_blocked_in(victim.pid, "nfs4_atomic_open")
    return victim


def main_job(victim, capabilities):
    with tracing(
        "-p", victim.pid, 1, tool=INSTALLED, prefix=holding(capabilities), ends_itself=True
    ) as trace:
        return trace


def test_the_main_job_and_the_recorder_run(capabilities, victim, undo):
    trace = main_job(victim, capabilities)
    assert not own_losses(trace.json) and other_notes(trace.json) == USUAL_NOTES
    assert trace.having("load_page")[0].blocked[0] == "_start"
    assert trace.json["slow_opens"][0]["waits"][0]["rpc"]["xid"]
    watch = Watch(undo, "--after", 1, tool=INSTALLED, prefix=holding(capabilities))
    watch.until_said("Saved")
    assert watch.stop() == 0


def test_the_service_records_in_its_sandbox_and_saves_at_stop(capabilities, opener, lab, start):
    hook, log = Path("/usr/local/bin/open-ticket"), Path("/run/units/log")
    hook.write_text('#!/bin/sh\necho "ticket for $OFFWAKE_CAUSE" >&2')
    hook.chmod(0o755)
    Path("/etc/default/offwake-nfs").write_text(f'OPTIONS="--after 1h --listen 0 --exec {hook}"')
    boot = subprocess.Popen(["sh", "-ec", SYSTEMD])
    lab.undo.callback(boot.kill)
    until("the service", lambda: log.exists() and "Tracing" in log.read_text())
    init = Path(f"/proc/{boot.pid}/task/{boot.pid}/children").read_text().strip()
    inside = "/usr/bin/nsenter", "--target", init, "--pid", "--mount"
    victim = start(*inside, *opener)
    lab.kill_server()
    lab.undo.callback(boot.kill)
    victim.go()
    until("the stall", lambda: "A stall has begun" in log.read_text())
    sh(*inside, "systemctl", "stop", "offwake-nfs")

    assert "ticket for rpc-wait" in log.read_text(), log.read_text()
    (capture,) = Path("/var/lib/offwake-nfs").glob("*.offwake")
    report = report_of(capture)
    assert not own_losses(report) and report["slow_opens"][0]["waits"][0]["rpc"]["xid"]
    assert "_start;" in run_tool("report", capture).stdout
    assert "unreachable" in report["root_causes"][0]["candidates"] + [
        report["root_causes"][0]["id"]
    ]
    (evidence,) = json.loads(gzip.decompress(capture.read_bytes()).split(b"\n")[1])["evidence"]
    assert not evidence["gaps"] and evidence["peers"][0]["samples"][-1]["connections"]


def test_the_rpm_installs_and_runs(capabilities, victim):
    (package,) = (PROJECT / "target/dist").glob("*.x86_64.rpm")
    rpm = "rpm", "--dbpath", "/run/rpmdb", "--nodeps"
    for of_the_deb in INSTALLED, "/etc/default/offwake-nfs":
        Path(of_the_deb).unlink(missing_ok=True)
    sh(*rpm, "--install", package)
    assert main_job(victim, capabilities).having("load_page")
    sh(*rpm, "--verify", "offwake-nfs")


@pytest.mark.full
def test_the_unit_needs_each_of_its_capabilities(capabilities, victim):
    for dropped in capabilities:
        rest = [name for name in capabilities if name != dropped] + ["CAP_BPF", "CAP_PERFMON"]
        argv = [*holding(rest), INSTALLED, "-f", "-p", str(victim.pid), "1"]
        result = subprocess.run(argv, capture_output=True, text=True)
        assert re.search("Lost:|kallsyms|CAP_SYS_ADMIN", result.stderr), dropped
