"""Go's own pprof reads the export, and agrees with the JSON summary."""

import gzip
import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BINARY = os.environ.get("OFFWAKE_NFS", ROOT / "target/release/offwake-nfs")
CAPTURES = ROOT / "tests/captures"


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def export(profile, *arguments):
    """Writes the profile, and returns the JSON summary of the same run."""
    return json.loads(run(BINARY, "report", *arguments, "-o", profile, "--format", "json"))


def samples(profile):
    """Each sample's waits, blocked nanoseconds and labels, as pprof reads them."""
    raw = run("go", "tool", "pprof", "-raw", profile)
    assert "waits/count blocked/nanoseconds[dflt]" in raw
    return [
        (int(waits), int(ns), dict(re.findall(r"(\w+):\[(.*?)\](?= |$)", labels)))
        for waits, ns, labels in re.findall(r"^ +(\d+) +(\d+): [\d ]+\n +(.*)$", raw, re.M)
    ]


def blocked_by(label, found):
    sums = Counter()
    for _, ns, labels in found:
        sums[labels.get(label)] += ns
    return sums


@pytest.mark.parametrize("scenario", ["lease-recovery", "dir-convoy", "dead-server", "fsync"])
def test_totals_and_labels_match(tmp_path, scenario):
    profile = tmp_path / "x.pb.gz"
    summary = export(profile, CAPTURES / f"{scenario}.offwake")
    found = samples(profile)
    assert sum(waits for waits, _, _ in found) == summary["waits"] > 0
    assert blocked_by("host", found) == {summary["host"]: summary["blocked_ns"]}
    assert blocked_by("cause", found) == {c["id"]: c["blocked_ns"] for c in summary["causes"]}
    on_mount = sum(file["blocked_ns"] for file in summary["files"])
    assert blocked_by("mount", found)[summary["mounts"][0]["path"]] == on_mount > 0


def test_few_labels_are_those_with_few_values(tmp_path):
    profile, keys = tmp_path / "x.pb.gz", []
    for flags in [], ["--few-labels"]:
        summary = export(profile, CAPTURES / "slow-server.offwake", *flags)
        found = samples(profile)
        assert sum(ns for _, ns, _ in found) == summary["blocked_ns"]
        keys.append({key for _, _, labels in found for key in labels})
    assert keys[1] == {"cause", "mount", "host", "server", "op"}
    assert keys[0] == keys[1] | {"file", "task", "waker"}


def test_each_host_of_a_merge_keeps_its_label(tmp_path):
    files = []
    for host, scenario in [("web1", "slow-server"), ("web2", "lock-wait")]:
        header, body = gzip.decompress((CAPTURES / f"{scenario}.offwake").read_bytes()).splitlines()
        capture = json.loads(body)
        capture["meta"]["host"] = host
        files.append(tmp_path / f"{host}.offwake")
        files[-1].write_bytes(gzip.compress(header + b"\n" + json.dumps(capture).encode()))
    profile = tmp_path / "x.pb.gz"
    hosts = export(profile, *files)["fleet"]["hosts"]
    assert len(hosts) == 2
    assert blocked_by("host", samples(profile)) == {h["host"]: h["blocked_ns"] for h in hosts}


def test_a_label_selects_its_stacks_which_run_from_the_task_to_the_sleep(tmp_path):
    profile = tmp_path / "x.pb.gz"
    export(profile, CAPTURES / "lease-recovery.offwake")
    traces = run("go", "tool", "pprof", "-traces", "-tagfocus=cause=state-recovery", profile)
    assert re.search(
        r"schedule\n.*nfs4_wait_clnt_recover\n.*path_openat\n.* victim\n", traces, re.S
    )
    assert "nfs4_run_open_task" not in traces
