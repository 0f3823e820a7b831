"""Each scenario's verdict is the fault that it injects."""

import json
import os
import re
from pathlib import Path

import pytest

from stalls.harness import sh, until
from support import near, parse_folded, run_tool, stalled, tracing

# The cause, its detail, and the end of the path that the time is spent on.
VERDICTS = {
    "slow-server": ("rpc-wait", "slow-server", r"cached-\d"),
    "lease-recovery": ("state-recovery", None, "style.css"),
    "dead-server": ("rpc-wait", "no-reply-since-before-trace", "unreachable"),
    "server-delay": ("server-delay", "delay", "leased"),
    "dir-convoy": ("vfs-lock", None, "new-victim"),
    "slot-exhaustion": ("rpc-wait", "out-of-slots", "/[abc]"),
    "getattr-storm": ("rpc-wait", "round-trips", "hot"),
    "lock-wait": ("file-lock", None, "locked"),
    "fsync": ("writeback", None, "journal"),
    "stateid-wait": ("stateid-order", None, "style.css"),
}
OTHER_VERSIONS = {
    "3": ["slow-server", "dead-server", "dir-convoy", "slot-exhaustion", "lock-wait"],
    "4.0": ["lease-recovery", "server-delay", "slot-exhaustion", "lock-wait"],
    "4.2": ["slow-server", "stateid-wait"],
}
RUNS = [(scenario, "4.1") for scenario in VERDICTS] + [
    pytest.param(scenario, vers, marks=pytest.mark.full)
    for vers, scenarios in OTHER_VERSIONS.items()
    for scenario in scenarios
]


def on_nfs(scenario, vers="4.1"):
    return stalled(scenario, "--scope", "nfs", vers=vers)


def folded(trace, *flags):
    return run_tool("report", trace.path("offwake"), *flags).stdout


@pytest.mark.parametrize(("scenario", "vers"), RUNS)
def test_the_verdict_and_the_timelines(scenario, vers):
    trace = on_nfs(scenario, vers)
    cause, detail, file = VERDICTS[scenario]
    largest = trace.json["causes"][0]
    assert largest["id"] == cause
    assert detail is None or largest["detail"] == detail
    heaviest = parse_folded(folded(trace, "--by", "file"))[-1]
    assert re.fullmatch(f"/mnt/nfs/{scenario}-.*{file}", heaviest.task)
    assert {line.task for line in parse_folded(folded(trace, "--by", "server"))} == {"127.0.0.1"}
    assert not trace.own_losses()

    calls = [call for call in trace.truth["calls"] if call["syscall"] == "openat"]
    opens = {each["file"]: each for each in trace.json["slow_opens"]}
    for call in calls:
        if call["wall_ns"] is None:
            assert opens[call["path"]]["duration_ns"] == trace.json["window_ns"]
        elif call["wall_ns"] > 150e6:
            seen = opens[call["path"]]
            parts = [wait["blocked_ns"] for wait in seen["waits"]]
            parts += [seen["runqueue_ns"], seen["on_cpu_ns"]]
            assert sum(parts) == near(call["wall_ns"], 0.05)
            assert seen["on_cpu_ns"] < 0.1 * call["wall_ns"]
            assert (seen["server"], seen["nfs_version"], seen["result"]) == (
                "127.0.0.1",
                vers,
                "OK",
            )


def steps(scenario):
    (only,) = on_nfs(scenario).json["slow_opens"]
    return [wait for wait in only["waits"] if wait["blocked_ns"] > 100e6]


def test_recovery_then_the_open_and_what_the_manager_did():
    recovery, rpc = steps("lease-recovery")
    assert (recovery["cause"], recovery["waker"]) == ("state-recovery", "127.0.0.1-manager")
    assert rpc["cause"] == "rpc-wait" and rpc["rpc"]["op"].startswith("OPEN")
    assert rpc["offset_ns"] >= recovery["offset_ns"] + recovery["blocked_ns"]
    trace = on_nfs("lease-recovery")
    (manager,) = trace.json["causes"][0]["chain"]
    assert "lease-expired" in manager["reasons"]
    assert {"EXCHANGE_ID", "CREATE_SESSION"} <= {wait["op"] for wait in manager["blocked_on"]}
    assert "EXCHANGE_ID" in trace.summary
    assert "nfs4_proc_create_session" in folded(trace, "--chain")


def test_the_open_then_the_stateid_timeout():
    rpc, timeout = steps("stateid-wait")
    assert rpc["rpc"]["round_trip_ns"] == near(600e6, 0.10)
    assert rpc["rpc"]["xid"] and rpc["rpc"]["status"] == "OK"
    assert (timeout["cause"], timeout["waker"]) == ("stateid-order", "[timeout]")
    # The timer wheel fires a 5 s timer up to 64 ticks late, so the victim's clock is the truth.
    trace = on_nfs("stateid-wait")
    # That clock also runs while the victim is awake and waits for a CPU.
    runqueue_ns = trace.json["slow_opens"][0]["runqueue_ns"]
    rest_of_open_ns = trace.victim_off_cpu_ns("openat") - rpc["blocked_ns"] - runqueue_ns
    assert 4.99e9 < timeout["blocked_ns"] == near(rest_of_open_ns, 0.02)


def test_alike_stacks_get_different_explanations():
    alike = "slow-server", "slot-exhaustion", "dead-server"
    assert len({on_nfs(each).json["causes"][0]["explanation"] for each in alike}) == 3
    assert "no reply since before the trace" in on_nfs("dead-server").summary
    waits = on_nfs("slot-exhaustion").json["slow_opens"][0]["waits"]
    assert (
        max(waits, key=lambda wait: wait["blocked_ns"])["rpc"]["queue"] == "ForeChannel Slot table"
    )


def test_the_convoy_names_its_holders_and_their_opens():
    trace = on_nfs("dir-convoy")
    holders = trace.json["causes"][0]["chain"]
    assert len(holders) >= 4 and trace.tasks() == {"victim"}
    for holder in holders:
        assert holder["task"].startswith("creator-")
        assert holder["blocked_on"][0]["op"] == "OPEN"
    assert "creator-" in trace.summary
    assert trace.json["slow_opens"][0]["flags"] == "O_RDONLY|O_CREAT"


def test_log_streams_a_slow_open_while_tracing(lab):
    (path,) = lab.mount("page")
    missing = path.with_name("missing")
    with tracing("--log", "--comm", "reader") as trace:
        lab.slow_network(200)
        reader = lab.task("reader", lambda: pytest.raises(FileNotFoundError, missing.open))
        reader.release()
        until("the log line", lambda: trace.tracer.stdout)
    (line,) = map(json.loads, trace.stdout.splitlines())
    assert (line["pid"], line["file"], line["result"]) == (reader.pid, str(missing), "ENOENT")
    # Under PREEMPT_RT a wait for a spinlock may follow.
    assert [wait["rpc"] for wait in line["waits"] if wait["rpc"]][-1]["status"] == "ENOENT"
    assert trace.json["open_latency"]["opens"] == 1


def test_a_refused_connection_is_not_a_slow_server(lab, start, undo):
    (path,) = lab.mount("page")
    victim = start("opener", 1, path)
    rules = "type filter hook input priority 0; tcp dport 2049 reject with tcp reset;"
    sh("nft", "table ip refuse { chain in { " + rules + " }; }")
    undo.callback(sh, "nft", "delete table ip refuse")
    undo.callback(victim.kill)
    with tracing("-p", victim.pid, 2, ends_itself=True) as trace:
        victim.go()
    assert trace.json["causes"][0]["detail"] == "not-connected"


def test_stat_of_a_path_names_its_file(lab):
    lab.without_directory_delegations()  # Or the directory needs no call.
    (path,) = lab.mount("we;ird <b>\n", options="actimeo=0")
    lab.slow_network(20)  # On loopback a reply may arrive before its caller has slept.
    with tracing("--scope", "nfs", "--comm", "reader") as trace:
        reader = lab.task("reader", path.stat)
        reader.release()
        reader.finish()
    assert {str(path), str(path.parent)} <= {file["path"] for file in trace.capture["files"]}
    lines = parse_folded(folded(trace, "--by", "file"))
    assert {line.task for line in lines if "nfs_getattr" in line.blocked} == {
        f"{path.parent}/we:ird <b>\\x0a"
    }


def test_an_open_from_before_the_trace_ends_when_it_returns(lab):
    """The stat that follows is no part of it."""
    path, other = lab.mount("page", "other")
    lab.prepare_victim(lambda: (os.open(path, os.O_RDONLY), other.stat()))
    lab.slow_network(400)
    revive = lab.kill_server()
    lab.victim.release_until_in("nfs4_atomic_open")
    with tracing("--scope", "nfs", "-p", lab.victim.pid, ends_itself=True) as trace:
        revive()
        lab.victim.finish()
    (seen,) = trace.json["slow_opens"]
    assert (seen["file"], seen["began_earlier"], seen["result"]) == (str(path), True, "OK")
    assert [wait["rpc"]["op"] for wait in seen["waits"]] == ["OPEN"]
    assert not trace.own_losses()


@pytest.mark.full
def test_a_restarted_server_is_in_grace(lab):
    """An NFS 4.0 client never says that it has finished reclaiming, so grace runs its course."""
    lab.vers = "4.0"
    held, path = lab.mount("held", "page")
    lab.undo.enter_context(held.open())
    lab.prepare_victim(lambda: lab.open(path))
    with tracing("-p", lab.victim.pid, ends_itself=True) as trace:
        sh("rpc.nfsd", "0")
        sh("rpc.nfsd", "--lease-time", "15", "--grace-time", "10", "8")
        lab.victim.release()
        lab.victim.finish()
    Path("/proc/fs/lockd/nlm_end_grace").write_text("Y")
    largest = trace.json["causes"][0]
    assert (largest["id"], largest["detail"]) == ("server-delay", "grace")
