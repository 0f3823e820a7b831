"""`watch` through healthy load, stalls and remounts, with a real Prometheus."""

import json
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import urlopen

from stalls.harness import Run, until
from stalls.programs import PROJECT, Workload
from stalls.scenarios import SCENARIOS
from support import Watch, assert_refused, near, report_of, run_tool

RULES = PROJECT / "packaging/prometheus"


def stage(undo, scenario, rest_s=0):
    """Runs a scenario, which unmounts and mounts first. Its faults last until `undo`."""
    run = Run(scenario, "4.1", ["sh", "-c", f"sleep {rest_s}; echo Tracing"], undo)
    SCENARIOS[scenario][0](run)
    return run


def waits_of(report, task):
    return [each for each in report["slow_opens"] if each["task"] == task]


def test_one_incident_for_each_stall_and_none_for_health(undo):
    watch = Watch(undo, "--slow", "2s", "--before", "6s", "--after", "3s")
    for scenario in "healthy", "getattr-storm":
        with ExitStack() as faults:
            stage(faults, scenario)
    time.sleep(4)
    assert list(watch.directory.iterdir()) == [] and b"stall" not in watch.stderr

    with ExitStack() as faults:
        recovery = stage(faults, "lease-recovery").calls()[0]
    watch.until_said("Saved")
    time.sleep(8)
    (first,) = watch.captures()
    report = report_of(first)
    print(first.with_suffix(".txt").read_text())
    (victim,) = waits_of(report, "victim")
    longest = max(victim["waits"], key=lambda wait: wait["blocked_ns"])
    assert report["causes"][0]["id"] == longest["cause"] == "state-recovery"
    assert victim["duration_ns"] == near(recovery["wall_ns"], 0.05)
    assert recovery["start_ns"] - report["start_monotonic_ns"] >= 6e9

    with ExitStack() as faults:
        lab = Run("dead", "4.1", [], faults)
        page, *paths = lab.mount("page", "a", "b", "c")
        Workload("opener", 5, page).finish()
        victims = [lab.task("victim", path.read_bytes) for path in paths]
        saves = watch.stderr.count(b"Saved")
        lab.kill_server()
        for victim in victims:
            faults.callback(victim.kill)
            victim.release_until_in("nfs4_atomic_open")
            time.sleep(1)
        watch.until_said("Saved", saves + 1)
        _, second = watch.captures()
        report = report_of(second)
        assert (report["causes"][0]["id"], report["causes"][0]["detail"]) == (
            "rpc-wait",
            "no-reply-yet",
        )
        assert report["unfinished_waits"] == len(waits_of(report, "victim")) == 3
        # The stall begins with the wait. The open began a little earlier, on a CPU.
        for each in waits_of(report, "victim"):
            assert each["start_at_ns"] + each["waits"][-1]["offset_ns"] >= 6e9
        assert report["open_latency"]["opens"] >= 5  # From the seconds before.

        time.sleep(2)
        assert watch.stop() == 0
        assert report_of(second)["window_ns"] > report["window_ns"] + 1e9
    assert len(watch.captures()) == 2 and len(list(watch.directory.iterdir())) == 6
    assert "no reply yet" in second.with_suffix(".html").read_text()


def test_a_directory_on_nfs_is_refused_even_while_it_is_dead(lab):
    (path,) = lab.mount("page")
    link = Path(tempfile.mkdtemp(), "link")
    link.symlink_to(path.parent)
    assert_refused(run_tool("watch", "--dir", link / "new"), "on NFS", "local")
    lab.kill_server()
    assert_refused(run_tool("watch", "--dir", path.parent / "new"), "on NFS", "local")


def test_prometheus_scrapes_it_and_the_alert_fires(lab, undo):
    (path,) = lab.mount('we"ird')
    watch, scratch = Watch(undo, "--listen", 0), Path(tempfile.mkdtemp(dir="/dev/shm"))
    address = urlparse(watch.url())
    assert address.hostname == "127.0.0.1"
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(RULES / "alerts.yml")],
        "scrape_configs": [{"job_name": "nfs", "static_configs": [{"targets": [address.netloc]}]}],
    }
    (scratch / "config").write_text(json.dumps(config))
    flags = (
        "--config.file=config",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:9090",
    )
    server = subprocess.Popen(["prometheus", *flags, "--log.level=warn"], cwd=scratch)
    undo.callback(server.kill)
    for _ in range(40):  # More than it keeps open.
        undo.enter_context(socket.create_connection((address.hostname, address.port)))
    at_zero = 'blocked_seconds_total{cause="rpc-wait",mount="/mnt/nfs"} 0\n'
    until("the idle mount's counter", lambda: at_zero in watch.metrics())
    path.read_bytes()
    lab.prepare_victim(path.with_name("other").read_bytes)
    lab.kill_server()
    undo.callback(lab.victim.kill)
    lab.victim.release_until_in("nfs4_atomic_open")
    began = time.monotonic()
    subprocess.run(["promtool", "test", "rules", "alerts-test.yml"], cwd=RULES, check=True)

    def firing():
        with suppress(OSError), urlopen("http://127.0.0.1:9090/api/v1/alerts") as reply:
            alerts = json.load(reply)["data"]["alerts"]
            return [
                each["labels"]
                for each in alerts
                if each["labels"]["alertname"] == "NfsStall" and each["state"] == "firing"
            ]

    until("the alert", lambda: time.sleep(0.5) or firing())
    (alert,) = firing()
    assert (alert["cause"], alert["mount"]) == ("rpc-wait", "/mnt/nfs")
    text, stalled_s = watch.metrics(), time.monotonic() - began
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    values = {
        name: float(value) for name, value in re.findall(r"^offwake_nfs_(.+) (.*)", text, re.M)
    }
    place = '{cause="rpc-wait",mount="/mnt/nfs"}'
    assert stalled_s - 3 < values["blocked_seconds_total" + place] < stalled_s + 1
    assert values["tasks_blocked" + place] == values['incidents_total{cause="rpc-wait"}'] == 1
    assert values["open_duration_seconds_count"] == 1
