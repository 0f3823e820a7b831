"""`top` against the kernel's own counts."""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from stalls.clients import GETATTR, Wire, remote_mount, walk, words
from stalls.harness import EXPORT, KERNEL, MOUNT, sh
from support import near, run_tool, versions

STORM = {"hot": 300, "warm": 100, "cold": 20}


def served():
    """From /proc/net/rpc/nfsd: all operations, and the GETATTRs among them."""
    lines = dict(line.split(" ", 1) for line in Path("/proc/net/rpc/nfsd").read_text().splitlines())
    v3, v4 = ([int(n) for n in lines[name].split()[1:]] for name in ("proc3", "proc4ops"))
    return Counter(all=sum(v3) + sum(v4), getattr=v3[1] + v4[9])


def mountstats():
    """Calls, bytes and milliseconds of round trip, by operation."""
    text = Path("/proc/self/mountstats").read_text().split(f" mounted on {MOUNT} ")[-1]
    rows = re.findall(r"^\s+([A-Z_]+): ([\d ]+)$", text.split("\ndevice ")[0], re.MULTILINE)
    figures = {op: [int(n) for n in row.split()] for op, row in rows}
    return [
        Counter({op: sum(row[column] for column in columns) for op, row in figures.items()})
        for columns in ([0], [3, 4], [6])
    ]


def sums(rows, *labels, of=lambda row: row["count"]):
    totals = Counter()
    for row in rows:
        key = tuple(row[label] for label in labels)
        totals[key if len(key) > 1 else key[0]] += of(row)
    return totals


@versions("3", "4.1", full=["4.0", "4.2"])
def test_a_storm_from_two_clients_is_named_and_counted(lab, watching, vers):
    directory = lab.mount(*STORM)[0].parent.name
    descriptors = {}
    for number in 1, 2:
        address, point = remote_mount(lab, number, vers, ipv6=number == 2, options="noac")
        for name, count in STORM.items():
            fd = os.open(point / directory / name, os.O_PATH)
            lab.undo.callback(os.close, fd)
            descriptors[address, f"{EXPORT}/{directory}/{name}"] = fd, count * number
    capture = Path(tempfile.mkdtemp(), "top.offwake")
    with (
        watching("top", "--nfsd", "--by", "op,user,export") as every,
        watching("top", "--nfsd", "--op", "getattr", "--by", "client,file", "-o", capture) as top,
    ):
        before = served()
        for fd, count in descriptors.values():
            for _ in range(count):
                os.fstat(fd)
        kernel = served() - before

    rows = top.result["rows"]
    assert sums(rows, "client", "file") == {key: count for key, (_, count) in descriptors.items()}
    assert (rows[0]["op"], rows[0]["client"], rows[0]["count"]) == ("GETATTR", "fd00:2::2", 600)
    assert (top.result["count"], top.result["losses"]) == (kernel["getattr"], {})
    # An idle client renews its lease whenever it likes, also outside the kernel's two readings.
    seen = sums(every.result["rows"], "op")
    assert 0 <= seen.total() - kernel["all"] <= (0 if vers == "3" else 6) + 2
    assert seen["PUTFH"] == (0 if vers == "3" else 1260)
    assert sums(every.result["rows"], "op", "user", "export")["GETATTR", 0, str(EXPORT)] == 1260

    assert f"{directory}/hot" in run_tool("report", capture, "--format", "summary").stdout
    (saved,) = json.loads(run_tool("report", capture, "--format", "json").stdout)["operations"]
    assert saved["rows"] == rows


@versions("3", "4.1", full=["4.0", "4.2"])
def test_the_client_agrees_with_mountstats(lab, watching, housework, vers):
    lab.vers = vers
    directory = lab.mount("existing", options="actimeo=0")[0].parent
    worker = lab.task("worker", lambda: housework(directory))
    lab.slow_network(40)
    with watching("top", "--by", "op,process,mount,server,file") as top:
        before = mountstats()
        worker.release()
        worker.finish()
        calls, sent, round_trip_ms = (
            now - then for now, then in zip(mountstats(), before, strict=True)
        )
    # mountstats leaves out NFSv3's side protocols.
    aside = ("NLM_", "GETACL", "SETACL", "SEQUENCE", "RENEW")
    rows = [row for row in top.result["rows"] if not row["op"].startswith(aside)]
    for renewal in "SEQUENCE", "RENEW":
        del calls[renewal], sent[renewal], round_trip_ms[renewal]
    assert len(calls) >= 12 and sums(rows, "op") == calls
    assert sums(rows, "op", of=lambda row: row["bytes"]) == sent
    for op, ns in sums(rows, "op", of=lambda row: row["round_trip"]["total_ns"]).items():
        assert ns / 1e6 == near(round_trip_ms[op], 0.05), op

    (write,) = (row for row in rows if row["op"] == "WRITE")
    assert (write["file"], write["mount"]) == (f"{directory}/page", str(MOUNT))
    assert (write["process"], write["pid"], write["server"]) == ("worker", worker.pid, "127.0.0.1")
    assert sums(rows, "op", of=lambda row: row["errors"])["RMDIR" if vers == "3" else "REMOVE"] == 1
    getattr = max((row for row in rows if row["op"] == "GETATTR"), key=lambda row: row["count"])
    assert 40e6 < getattr["round_trip"]["median_ns"] < 60e6 > 4 * getattr["queue"]["median_ns"]
    assert {row["op"] for row in rows if not row["file"]} <= {"FREE_STATEID", "RELEASE_LOCKOWNER"}


def test_the_later_operations_have_the_names_of_mountstats(lab, watching):
    """The kernel's numbers for these move when it gains an operation."""
    lab.vers = "4.2"
    source, copy = lab.mount("source", "copy")
    source.write_bytes(bytes(8192))
    with watching("top", "--by", "op") as top, watching("events", "--op", "copy") as named:
        before = mountstats()[0]
        with source.open("rb+") as file, copy.open("wb") as target:
            os.posix_fallocate(file.fileno(), 0, 16384)
            os.lseek(file.fileno(), 0, os.SEEK_HOLE)
            os.copy_file_range(file.fileno(), target.fileno(), 4096, 0)
        calls = mountstats()[0] - before
    later = {"ALLOCATE", "SEEK", "CLONE", "COPY"} & calls.keys()
    seen = sums(top.result["rows"], "op")
    assert "COPY" in later and seen.keys() - calls.keys() <= {"SEQUENCE", "DELEGRETURN", "CLOSE"}
    assert {op: seen[op] for op in later} == {op: calls[op] for op in later}
    assert [event["op"] for event in named.result] == ["COPY"] * calls["COPY"]


@versions("3", "4.2")
def test_the_server_counts_data_and_errors(lab, watching, housework, vers):
    lab.vers = vers
    directory = lab.mount("existing")[0].parent
    with watching("top", "--nfsd", "--sort", "bytes") as top:
        housework(directory)
    page, rows = f"{EXPORT}/{directory.name}/page", top.result["rows"]
    moved = {(row["op"][:4], row["file"], row["bytes"]) for row in rows[:2]}
    assert moved == {("READ", page, 70_000), ("WRIT", page, 70_000)}
    assert sums(rows, "op", of=lambda row: row["errors"])["RMDIR" if vers == "3" else "REMOVE"] == 1


def test_compounds_are_grouped_by_tag_and_sequence(lab, watching, undo):
    directory = lab.mount("page")[0].parent.name
    wire = Wire(user=0)
    undo.callback(wire.close)
    with watching("top", "--nfsd", "--op", "lookup", "--by", "tag,sequence") as top:
        for _ in range(3):
            wire.call(b"stat", *walk(f"{directory}/page"), words(GETATTR, 0))
        wire.call(b"stat", *walk("missing"), words(GETATTR, 0))
        wire.call(b"\x1b[2J", *walk(directory), *[words(GETATTR, 0)] * 20)
        wire.call(b"no lookup", *walk(directory)[:1])
    assert sums(top.result["rows"], "tag", "sequence") == {
        ("stat", "PUTROOTFH,LOOKUP,LOOKUP,GETATTR"): 3,
        ("stat", "PUTROOTFH,LOOKUP"): 1,
        ("\x1b[2J", "PUTROOTFH,LOOKUP," + "GETATTR," * 13 + "…"): 1,
    }


def test_a_file_without_a_name_shows_its_device_and_inode(watching, undo, disk):
    exported, mounted = disk
    (exported / "page").touch()
    truth = (exported / "page").stat()
    fd = os.open(mounted / "page", os.O_PATH)
    undo.callback(os.close, fd)
    sh("mount", "-o", "remount,ro", exported)  # Drops the filesystem's unused names.
    with watching("top", "--nfsd", "--op", "getattr") as top:
        os.fstat(fd)
    device = f"{os.major(truth.st_dev)}:{os.minor(truth.st_dev)}"
    assert top.result["rows"][0]["file"] == f"[no name: device {device}, inode {truth.st_ino}]"
    assert "has no name" in top.result["notes"][0]


def look_up(wire, first, count):
    """At once: the hot file, and so many that are absent."""
    for name in ["hot", *(f"absent-{n}" for n in range(first, first + count))]:
        wire.send(b"", *walk(name))
    assert sorted(wire.receive() for _ in range(count + 1)) == [0] + [2] * count


def test_what_a_busy_server_loses_is_counted(watching, undo):
    """Linux 7 may preempt a probe, and then skips it for the other threads on that CPU."""
    (EXPORT / "hot").touch()
    wire = Wire()
    undo.callback(wire.close)
    with watching("top", "--nfsd", "--op", "lookup", "--by", "client") as top:
        for _ in range(30):
            look_up(wire, 0, 100)
    skipped = top.result["losses"].pop("probe-skipped", 0) if KERNEL == "newest" else 0
    assert 3030 - skipped <= top.result["count"] <= 3030 and top.result["losses"] == {}


@pytest.fixture
def nfsd_unpreempted(undo):
    for pid in map(int, subprocess.check_output(["pgrep", "--exact", "nfsd"]).split()):
        os.sched_setscheduler(pid, os.SCHED_FIFO, os.sched_param(1))
        undo.callback(os.sched_setscheduler, pid, os.SCHED_OTHER, os.sched_param(0))


# The quarter of the table that is kept for totals must hold all 256 buckets of latency.
FLOODS = [(3000, ["--row-storage-size", 1024])]
if KERNEL in ("6.1", "6.12"):  # Slow, and a test of our memory rather than of the kernel.
    FLOODS.append(pytest.param(1_000_000, [], marks=pytest.mark.full))


@pytest.mark.usefixtures("nfsd_unpreempted")
@pytest.mark.parametrize(("files", "flags"), FLOODS)
def test_a_flood_of_files_keeps_the_heavy_one_and_the_total(lab, watching, undo, files, flags):
    (EXPORT / "hot").touch()
    wire, batch = Wire(), 100
    undo.callback(wire.close)
    with watching("top", "--nfsd", "--op", "lookup", "--by", "file", *flags) as top:
        if flags:  # Or it might empty even so small a table in time.
            top.process.send_signal(signal.SIGSTOP)
        for first in range(0, files, batch):
            look_up(wire, first, batch)
        top.process.send_signal(signal.SIGCONT)
        status = Path(f"/proc/{top.process.pid}/status").read_text()
    peak_kib = int(status.split("VmHWM:")[1].split()[0])
    seen, hot = sums(top.result["rows"], "file"), files // batch
    print(peak_kib, len(seen), seen["[other]"], seen[f"{EXPORT}/hot"], top.result["shortfall"])
    assert (seen.total(), top.result["losses"]) == (files + hot, {})
    assert seen["[other]"] > 0 and len(seen) <= 20_000 and peak_kib < 100_000
    assert hot - top.result["shortfall"] <= seen[f"{EXPORT}/hot"] <= hot
    if not flags:
        assert seen[f"{EXPORT}/hot"] == hot


def test_a_table_with_no_room_counts_what_it_drops(lab, watching, housework):
    directory = lab.mount("existing")[0].parent
    with watching("top", "--nfsd", "--row-storage-size", 1) as top:
        housework(directory)
    assert top.result["losses"]["operations-dropped"] > 10


def test_a_missing_tracepoint_is_named_and_the_rest_goes_on(lab, watching, undo):
    lab.vers = "3"
    (path,) = lab.mount("page", options="noac")
    undo.callback(sh, "modprobe", "nfsv4")
    sh("modprobe", "--remove", "--wait", "20000", "nfsv4")
    with watching("top", "--op", "getattr", "--by", "file") as top:
        path.stat()
    assert sums(top.result["rows"], "file")[str(path)] >= 1
    assert "nfs4_xdr_status" in top.result["notes"][0]


def test_without_a_terminal_it_prints_a_table():
    result = run_tool("top", "--nfsd", "300ms", stdin=subprocess.DEVNULL)
    assert re.match(r"nfsd on lab ran \d+ operations? in 300 ms", result.stdout), result
