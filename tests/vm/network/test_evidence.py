"""Where the evidence does not decide, `--probe`, and what gathering it must not do."""

import functools
import gzip
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from stalls import incidents as staged
from stalls.harness import until_blocked_in
from stalls.network import Site, inside
from stalls.observe import root_causes_at
from support import Watch, near, report_of, run_tool, stalled, traced, tracing


@pytest.fixture
def site(undo):
    return functools.partial(Site, undo)


def pids(*incidents):
    return ",".join(str(incident.victim.pid) for incident in incidents)


def verdicts(incident, report):
    causes = root_causes_at(incident.site, report)
    return [(cause["id"], *cause["candidates"]) for cause in causes]


def connections_made(site):
    with inside(site.client):
        rows = Path("/proc/thread-self/net/snmp").read_text().splitlines()
    names, values = (row.split() for row in rows if row.startswith("Tcp:"))
    return int(values[names.index("ActiveOpens")])


def test_the_probe_settles_what_listening_cannot_and_nothing_else_sends(site):
    """A route and a server that both grew 30 ms slower put the same packets on the wire."""
    route, server = staged.latency(site(), 30), staged.slow_disk(site(), 28)
    lone = staged.one_connection_dropped(site(), tasks=1)
    forgotten, cut = staged.dropped(site()), staged.dropped(site())
    incidents = route, server, lone, forgotten, cut
    forgotten.begin = functools.partial(
        forgotten.site.drop, f"tcp sport {forgotten.site.local_ports()[0]}"
    )
    for incident in route, server:
        incident.begin()
    made = connections_made(route.site)

    with tracing("-p", pids(*incidents), 5, ends_itself=True) as trace:
        # Not sooner: a lease from now the client replaces them, and both traces must be over.
        for incident in lone, forgotten, cut:
            incident.begin()
    report = trace.json
    assert connections_made(route.site) == made
    for incident in route, server:
        assert verdicts(incident, report) == [("undetermined", "network-latency", "server-slow")]
        assert "--probe" in root_causes_at(incident.site, report)[0]["next"]
    assert verdicts(forgotten, report) == verdicts(cut, report) == [("unreachable",)]
    # The others carry nothing but a renewal of the lease, which may or may not fall in the trace.
    doubt = "undetermined", "unreachable", "connection-dead"
    assert verdicts(lone, report) in ([doubt], [("connection-dead",)])

    report = traced("--probe", "-p", pids(*incidents), 4).json
    assert connections_made(route.site) == made + 1
    truths = "network-latency", "server-slow", "connection-dead", "connection-dead", "unreachable"
    assert [verdicts(incident, report) for incident in incidents] == [[(it,)] for it in truths]


def test_a_connection_that_was_replaced_at_once_does_not_show_a_dead_path(site):
    """The client gives a connection up after its lease of 15 s, and at most 5 s more."""
    forgotten, long_cut, short_cut = incidents = [staged.dropped(site()) for _ in range(3)]
    with tracing("-p", pids(*incidents), 32, ends_itself=True) as trace:
        forgotten.site.drop(f"tcp sport {forgotten.site.local_ports()[0]}")
        for incident in long_cut, short_cut:
            incident.begin()
        for incident, more_s in (short_cut, 5), (long_cut, 18):
            time.sleep(more_s)
            incident.site.on_router("nft", "flush ruleset")
    report = trace.json
    assert verdicts(forgotten, report) == [("undetermined", "unreachable", "connection-dead")]
    assert "now --probe" in root_causes_at(forgotten.site, report)[0]["next"]
    assert verdicts(long_cut, report) == verdicts(short_cut, report) == [("unreachable",)]


def traced_from_before(*incidents):
    with tracing("-p", pids(*incidents), 7, ends_itself=True) as trace:
        for incident in incidents:
            incident.begin()
    print(json.dumps(trace.json["root_causes"], indent=1))
    return trace.json


def test_a_burst_that_waits_for_tcps_window_is_not_blamed_on_the_server(site):
    """At 300 ms a look catches most bursts, and at 60 ms few."""
    incidents = [staged.bursts_at_a_distance(site(), ms, 60) for ms in (60, 300)]
    report = traced_from_before(*incidents)
    for incident in incidents:
        found = {verdict[0] for verdict in verdicts(incident, report)}
        assert found - {"undetermined"} == {"network-latency"}


def test_a_burst_does_not_hide_a_slow_server(site):
    far = site()
    far.delay(20)
    incident = staged.slow_disk(far, 200, "3", burst=20)
    assert verdicts(incident, traced_from_before(incident))[0] == ("server-slow",)


def test_large_replies_that_never_arrive_are_not_blamed_on_the_server(site):
    incident = staged.large_replies_dropped(site(narrow="inward"))
    incident.begin()
    (verdict,) = verdicts(incident, traced("-p", incident.victim.pid, 5).json)
    assert verdict[0] in ("network-mtu", "undetermined") and "network-mtu" in verdict


def test_now_needs_the_probe_to_tell_a_refusal(site):
    incident = staged.nothing_listening(site())
    # The usual victim may be caught in any of its calls, and then waits for a page.
    os.kill(incident.victim.pid, signal.SIGSTOP)
    os.waitpid(incident.victim.pid, os.WUNTRACED)
    incident.begin()
    asker = staged.start(incident.site, functools.partial(os.statvfs, incident.site.point))
    until_blocked_in(asker.pid, "rpc_wait_bit_killable")
    reports = (run_tool("now", "--format", "json", *flags).stdout for flags in ([], ["--probe"]))
    assert [verdicts(incident, json.loads(report)) for report in reports] == [
        [("undetermined", "server-refusing", "unreachable")],
        [("server-refusing",)],
    ]


@pytest.mark.parametrize(
    ("scenario", "truth"),
    [
        ("lock-wait", ["contention"]),
        ("slow-server", ["network-latency"]),
        ("getattr-storm", ["mount-options"]),
    ],
)
def test_the_stalls_on_loopback(scenario, truth):
    assert [cause["id"] for cause in stalled(scenario).json["root_causes"]] == truth


def test_a_slow_open_is_split_between_the_network_and_the_server(site):
    incident = staged.distance(site(), 150)
    incident.begin()
    trace = traced("-p", incident.victim.pid, 4)
    rpcs = [wait["rpc"] for slow in trace.json["slow_opens"] for wait in slow["waits"]]
    answered = [rpc for rpc in rpcs if rpc and rpc["round_trip_ns"] and rpc["network_ns"] > 1e8]
    assert len(answered) >= 3
    for rpc in answered:
        assert rpc["network_ns"] == near(150e6, 0.1) and rpc["server_ns"] < 20e6
        parts = (rpc[f"{part}_ns"] for part in ("client", "network", "server", "undivided"))
        assert sum(parts) == sum(rpc["stages_ns"].values())
    assert trace.summary.splitlines()[2].startswith(
        "Root cause    The network's round trip is long"
    )
    assert "network-latency" in trace.path("svg").read_text()


def test_redaction_hides_every_name_and_keeps_the_verdicts(site):
    incidents = staged.proxy_cut_off(site()), staged.dropped(site(), "3", "timeo=10,retrans=1")
    incidents += (staged.proxy_signalled(site(), signal.SIGSTOP),)
    for incident in incidents:
        incident.begin()
    trace = traced("-p", pids(*incidents), 6)
    assert any(incidents[1].site.server in line["text"] for line in trace.json["kernel_log"])
    files = [trace.directory / f"hidden.{end}" for end in ("json", "html", "txt", "offwake")]
    outputs = [word for file in files for word in ("-o", file)]
    assert run_tool("report", trace.path("offwake"), "--redact", *outputs).returncode == 0
    hidden = "".join(file.read_text() for file in files[:3])
    hidden += gzip.decompress(files[3].read_bytes()).decode()
    shown = trace.path("json").read_text()
    for site in (incident.site for incident in incidents):
        for name in site.server, site.point.name, f"fs-{site.number:08x}", "127.0.0.1":
            assert name not in hidden
        assert site.point.name in shown
    ids = [[cause["id"] for cause in it["root_causes"]] for it in (trace.json, report_of(files[3]))]
    assert ids[0] == ids[1] and sorted(ids[0]) == ["proxy-stuck", "unreachable", "unreachable"]


def test_watch_names_the_root_cause_of_a_mount_that_only_a_container_sees(site, undo, tmp_path):
    home = site()
    staged.make_pages()
    script = f'"$@" && echo ready && read -r _ && exec cat {home.point}/www/0'
    argv = ["unshare", "--mount", "sh", "-c", script, "sh", *home.mount_command("3")]
    with inside(home.client):
        victim = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    undo.callback(victim.kill)
    assert victim.stdout.readline() == b"ready\n"
    hook = tmp_path / "hook"
    hook.write_text(f'#!/bin/sh\necho "$OFFWAKE_ROOT_CAUSE" >{tmp_path}/told\n')
    hook.chmod(0o755)
    flags = "--slow", "1s", "--after", "4s", "--listen", "0", "--exec", hook
    watch = Watch(undo, "-p", victim.pid, *flags)
    series = 'root_causes_total{root_cause="unreachable",where="network"}'
    assert f"{series} 0" in watch.metrics()
    home.drop()
    victim.stdin.write(b"\n")
    victim.stdin.flush()
    watch.until_said("Saved ")
    time.sleep(2)
    assert f"{series} 1" in watch.metrics()
    (cause,) = report_of(watch.captures()[0])["root_causes"]
    assert (cause["id"], cause["mount"]) == ("unreachable", str(home.point))
    assert watch.stop() == 0 and (tmp_path / "told").read_text() == "unreachable\n"


@pytest.mark.full
def test_a_hard_mount_stays_unreachable_past_its_default_timeout(site):
    incident = staged.dropped(site())
    incident.begin()
    report = traced("--scope", "nfs", "-p", incident.victim.pid, 80).json
    assert verdicts(incident, report) == [("unreachable",)]
    assert "slow-server" not in {part["detail"] for it in report["causes"] for part in it["parts"]}


@pytest.mark.full
def test_500_dead_mounts_get_one_verdict(site, undo):
    home = site()
    home.mount("4.1")
    staged.make_pages()
    options = f"vers=4.1,addr={home.server},clientaddr=10.{home.number}.1.2,nosharecache"
    points = [Path(f"/mnt/many/{n}") for n in range(500)]
    with inside(home.client):
        for point in points:
            point.mkdir(parents=True)
            staged.mount_directly(f"{home.server}:/", point, options)
    undo.callback(subprocess.Popen, ["umount", "--lazy", "-ic", *map(str, points)])
    home.drop()
    victims = [staged.start(home, functools.partial(os.statvfs, it)) for it in points[::50]]
    for victim in victims:
        until_blocked_in(victim.pid, "rpc_wait_bit_killable")
    trace = traced("-p", ",".join(str(victim.pid) for victim in victims), 4)
    (peer,) = [it for it in trace.capture["evidence"][0]["peers"] if it["address"] == home.server]
    assert len(peer["mounts"]) == 501 and not trace.capture["evidence"][0]["gaps"]
    for report in trace.json, json.loads(run_tool("now", "--format", "json").stdout):
        (cause,) = root_causes_at(home, report)
        assert (cause["id"], cause["tasks"]) == ("unreachable", len(victims))
