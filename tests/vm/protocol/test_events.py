"""`events` against tshark, and against changes of state in a known order."""

import fcntl
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from stalls.clients import ACCESS, GETATTR, GETFH, Wire, walk, words
from stalls.harness import KERNEL, Tracer, until
from stalls.programs import TOOL
from support import versions

# The client names a compound after its purpose; these have no operation of that name.
PURPOSES = {"OPEN_NOATTR": "OPEN", "STATFS": "GETATTR", "SYMLINK": "CREATE"}
NFSD_HAS_BTF = KERNEL != "5.10"


@contextmanager
def sniffing():
    """Yields a dictionary that then has tshark's reading of each reply, by xid."""
    path, replies = Path(tempfile.mkdtemp(), "lo.pcap"), {}
    argv = ["dumpcap", "-i", "lo", "-f", "tcp port 2049", "-B", "16", "-w", path]
    sniffer = subprocess.Popen(argv, stderr=subprocess.PIPE)
    try:
        assert any(b"File:" in line for line in sniffer.stderr)
        yield replies
        time.sleep(1)  # Packets reach the file in batches.
    finally:
        sniffer.send_signal(signal.SIGINT)
        sniffer.communicate()
    argv = ["tshark", "-n", "-r", path, "-d", "tcp.port==2049,rpc", "-O", "rpc,nfs"]
    text = subprocess.check_output(
        [*argv, "-Y", "nfs && rpc.msgtyp == 1 && rpc.procedure != 0"], text=True
    )
    for reply in re.split(r"^Remote Procedure Call", text, flags=re.MULTILINE)[1:]:
        reply = re.sub(r"NFS\d_OK", "OK", reply)
        status = re.search(r"^    Status: (\w+)", reply, re.MULTILINE)[1]
        tag = re.search(r"^    Tag: (.*)", reply, re.MULTILINE)
        steps = re.findall(r"  Opcode: (\w+).*\n +Status: (\w+)", reply)
        replies[int(re.search(r"XID: (0x\w+)", reply)[1], 16)] = {
            "steps": steps if tag else [(re.search(r"V3 Procedure: (\w+)", reply)[1], status)],
            "status": status,
            "tag": tag[1] if tag and tag[1] != "<EMPTY>" else None,
        }


def by_xid(events):
    calls = defaultdict(list)
    for event in events:
        if event["xid"] and event["version"] and not event["op"].startswith("CB_"):
            calls[event["xid"]].append(event)
    return calls


@versions("3", "4.1", full=["4.0", "4.2"])
def test_both_sides_agree_with_tshark(lab, watching, housework, undo, vers):
    lab.vers = vers
    lab.without_directory_delegations()  # tshark 4.0 stops reading a reply at one.
    directory = lab.mount("existing")[0].parent
    wire = Wire()
    undo.callback(wire.close)
    with (
        watching("events") as client,
        watching("events", "--nfsd") as server,
        watching("events", "--nfsd", "--compounds") as compounds,
        sniffing() as replies,
    ):
        housework(directory)
        wire.call(b"first", *walk(f"{directory.name}/page"), words(GETFH), words(GETATTR, 0))
        wire.call(b"second tag", *walk("missing"), words(GETFH))
        wire.call(b"third", words(ACCESS, 1))
    assert len(replies) >= 18
    assert len({reply["status"] for reply in replies.values()}) >= 4
    calls, served, whole = (by_xid(each.result) for each in (client, server, compounds))
    for xid, reply in replies.items():
        assert [(event["op"], event["status"]) for event in served[xid]] == reply["steps"]
        assert {event["tag"] for event in served[xid]} == {reply["tag"]}
        ops = [op for op, _ in reply["steps"]]
        if served[xid][0]["version"] == 4:
            (compound,) = whole[xid]
            assert (compound["tag"], compound["sequence"]) == (reply["tag"], ",".join(ops))
            assert compound["status"] == reply["status"]
        if xid > wire.xid:
            (call,) = calls[xid]
            assert call["op"] in ops or PURPOSES[call["op"]] in ops
            assert (call["status"], call["peer"]) == (reply["status"], "127.0.0.1")
    assert [replies[xid]["tag"] for xid in (1, 2, 3)] == ["first", "second tag", "third"]
    # Only an idle client's renewals fall outside the time of the packet trace.
    extra = {
        event["op"]
        for seen in (calls, served)
        for xid in seen.keys() - replies
        for event in seen[xid]
    }
    assert extra <= {"SEQUENCE", "RENEW", "DELEGRETURN", "PUTFH", "GETATTR"}


def assert_in_order(events, *wanted):
    seen = iter((event["change"], Path(event["file"] or "").name) for event in events)
    for step in wanted:
        assert step in seen, f"{step} is out of order in {events}"


@versions("4.1", full=["4.0", "4.2"])
def test_changes_of_state_appear_in_order(lab, watching, vers):
    lab.vers = vers
    shared, locked, other = lab.mount("shared", "locked", "other")
    held = lab.open_on_server(locked)
    fcntl.lockf(held, fcntl.LOCK_EX)
    locker = lab.task("locker", lambda: fcntl.lockf(os.open(locked, os.O_RDWR), fcntl.LOCK_EX))
    with (
        watching("events", "--changes") as client,
        watching("events", "--nfsd", "--changes") as nfsd,
    ):

        def both_show(change):
            marks = [len(tracer.stdout) for tracer in (client, nfsd)]
            pairs = list(zip((client, nfsd), marks, strict=True))
            return lambda: all(f'"{change}"'.encode() in t.stdout[mark:] for t, mark in pairs)

        granted = both_show("delegation-granted")
        until("a delegation", lambda: shared.read_bytes() or granted())
        recalled, returned = both_show("delegation-recalled"), both_show("delegation-returned")
        lab.open_on_server(shared)
        # The open goes on once nfsd has the delegation back, before the client has its reply.
        until("the return", lambda: recalled() and returned())
        denied = both_show("lock-denied")
        locker.release()
        until("the refusal", denied)
        fcntl.lockf(held, fcntl.LOCK_UN)
        locker.finish()
        until("a renewal", both_show("lease-renewed"))
        for control in Path("/proc/fs/nfsd/clients").glob("*/ctl"):
            control.write_text("expire\n")
        other.read_bytes()
    assert (b"no client or file" in nfsd.stderr) != NFSD_HAS_BTF
    for side, is_whole in (client, True), (nfsd, NFSD_HAS_BTF):
        recall = "delegation-recalled", "shared" if is_whole else ""
        handback = "delegation-returned", "shared"
        assert_in_order(
            side.result, ("delegation-granted", "shared"), recall, ("lock-denied", "locked")
        )
        # A client's kernel tells of a recall after it has set the return going.
        if side is nfsd:
            assert_in_order(side.result, recall, handback)
        assert_in_order(
            side.result,
            ("delegation-granted", "shared"),
            handback,
            ("lock-denied", "locked"),
            ("lock", "locked"),
            ("unlock", "locked"),
            ("lease-renewed", ""),
            ("recovery", ""),
            ("session", ""),
        )
        changes = {event["change"] for event in side.result}
        assert {"callback", "error"} <= changes and None not in changes
        unplaced = {event["change"] for event in side.result if event["peer"] != "127.0.0.1"}
        assert unplaced == (set() if is_whole else {"delegation-recalled", "recovery"})
    assert any("lease-expired" in (event["detail"] or "") for event in client.result)


def test_a_contended_lock_on_v3(lab, watching):
    lab.vers = "3"
    (path,) = lab.mount("locked")
    held = lab.open_on_server(path)
    fcntl.lockf(held, fcntl.LOCK_EX)
    locker = lab.task("locker", lambda: fcntl.lockf(os.open(path, os.O_RDWR), fcntl.LOCK_EX))
    with (
        watching("events", "--changes") as client,
        watching("events", "--nfsd", "--changes") as nfsd,
    ):
        locker.release()
        until("the refusal", lambda: b"lock-denied" in client.stdout)
        fcntl.lockf(held, fcntl.LOCK_UN)
        locker.finish()
    for side in client, nfsd:
        seen = [(event["op"], event["status"], event["change"]) for event in side.result]
        assert ("NLM_LOCK", "NLM_BLOCKED", "lock-denied") in seen
        assert ("NLM_GRANTED_MSG", None, "callback") in seen
        assert ("NLM_UNLOCK", "OK", "unlock") in seen


def test_each_filter_narrows(lab, watching, housework):
    first, second = lab.mount("first", "second")
    with (
        watching("events", "--nfsd", "--op", "remove,rename", "--peer", "127.0.0.0/8") as named,
        watching("events", "--errors", "--peer", "::1,127.0.0.1") as failed,
        watching("events", "--nfsd", "--peer", "127.0.0.2,fd00::/8") as nobody,
        watching("events", "-m", "900ms", "--op", "lookup") as slow,
    ):
        housework(first.parent)
        lab.slow_network(1000)
        second.stat()
    assert [event["op"] for event in named.result] == ["RENAME", "REMOVE", "REMOVE"]
    # The client frees a lock's state in the background. If CLOSE overtakes that, it really fails.
    errors = {(event["op"], event["status"]) for event in failed.result}
    errors.discard(("FREE_STATEID", "NFS4ERR_BAD_STATEID"))
    assert {status for _, status in errors} == {"NFS4ERR_NOENT", "NFS4ERR_NOTEMPTY"}, errors
    assert nobody.result == []
    (lookup,) = slow.result
    assert 1e9 < lookup["round_trip_ns"] < lookup["latency_ns"] < 1.5e9


def test_a_reader_that_sleeps_costs_only_counted_events(undo):
    wire, steps, calls = Wire(), 40, 1200
    undo.callback(wire.close)
    reader, writer = os.pipe()
    tracer = Tracer([TOOL, "events", "--nfsd", "--op", "putrootfh"], stdout=writer)
    undo.callback(tracer.process.kill)
    os.close(writer)
    for _ in range(calls):
        assert wire.call(b"", *walk("x")[:1] * steps) == 0
    tracer.process.send_signal(signal.SIGINT)
    with open(reader) as pipe:
        lines = pipe.readlines()
    assert tracer.wait() == 0
    dropped = int(re.search(rb"Lost: (\d+) operations", tracer.stderr)[1])
    assert dropped > 0 and len(lines) + dropped == steps * calls
    file = "/srv/nfs" if NFSD_HAS_BTF else "-"  # No step here checks a permission.
    assert re.fullmatch(
        rf"[\d:.]{{15}} 127.0.0.1 +0x00000001 PUTROOTFH +OK +[\d.]+.s  {file}  user 0\n", lines[0]
    )


def test_it_ends_when_its_reader_has_gone():
    result = subprocess.run(f"{TOOL} events --op clone | true", shell=True, timeout=60)
    assert result.returncode == 0


def test_redaction_leaves_the_operations_and_no_name(lab, watching):
    (path,) = lab.mount("payroll")
    with watching("events", "--redact") as client, watching("events", "--nfsd", "--redact") as nfsd:
        reader = lab.task("ledger", path.read_bytes)
        reader.release()
        reader.finish()
    for side in client, nfsd:
        opens = [event for event in side.result if event["op"] == "OPEN"]
        assert opens[0]["peer"].startswith("host-") and "name-" in opens[0]["file"]
        names = b"payroll", b"ledger", b"/mnt", b"/srv", b"127.0.0.1"
        assert not [name for name in names if name in side.stdout + side.stderr]
