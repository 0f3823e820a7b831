"""The protocol in a trace of waits: state events, and nfsd's own threads."""

import os
import time

from stalls.clients import REMOVE, Wire, opaque, walk, words
from stalls.harness import sh
from support import stalled, tracing


def test_a_slow_open_shows_the_recall_meanwhile(lab):
    shared, page = lab.mount("shared", "page")
    shared.read_bytes()
    lab.prepare_victim(lambda: lab.open(page))
    with tracing("-p", lab.victim.pid, ends_itself=True) as trace:
        # nfsd gives a callback a tenth of the lease, 1 s here, and grants nothing once one has
        # timed out. So the OPEN must arrive within that time, but after the recall has left.
        lab.slow_network(1200)
        lab.victim.release_until_in("nfs4_run_open_task")
        lab.open_on_server(shared)
        lab.victim.finish()
    (seen,) = trace.json["slow_opens"]
    events = [(event["change"], event["name"]) for event in seen["events"]]
    assert ("delegation-recalled", "shared") in events and ("delegation-granted", "page") in events
    assert "delegation-recalled: shared" in trace.summary


def test_a_slow_open_shows_the_recovery_meanwhile():
    (seen,) = stalled("lease-recovery").json["slow_opens"]
    assert any(each["change"] == "recovery" and each["detail"] for each in seen["events"])


def test_nfsd_waits_for_a_delegation(lab, undo):
    (path,) = lab.mount("page")
    path.read_bytes()
    wire = Wire()
    undo.callback(wire.close)
    lab.slow_network(100)
    with tracing("--nfsd") as trace:
        wire.call(b"", *walk(path.parent.name), words(REMOVE) + opaque(b"page"))
    assert (trace.json["causes"][0]["id"], trace.tasks()) == ("nfsd-callback", {"nfsd"})


def test_nfsd_waits_for_its_filesystem(lab, disk):
    exported, mounted = disk
    (exported / "page").touch()
    writer = lab.task("writer", lambda: os.write(os.open(mounted / "page", os.O_WRONLY), b"x"))
    with tracing("--nfsd") as trace:
        sh("fsfreeze", "--freeze", exported)
        writer.release()
        time.sleep(1.5)
        sh("fsfreeze", "--unfreeze", exported)
        writer.finish()
    assert (trace.json["causes"][0]["id"], trace.tasks()) == ("nfsd-storage", {"nfsd"})
    assert trace.lines[-1].waker == "fsfreeze" and trace.lines[-1].us > 1e6
