"""Refusals come in one line before tracing starts, and names do no harm."""

import ctypes
import gzip
import json
import os
import subprocess
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from stalls.programs import PROJECT, TOOL
from support import assert_refused, failing, run_tool, tracing

FLAMEGRAPH_PL = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
SVG = "{http://www.w3.org/2000/svg}"


def test_missing_privileges():
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert_refused(run_tool("-f", "-p", os.getpid(), 1, prefix=powerless), "root", "sudo")
    check = run_tool("check", prefix=powerless)
    assert check.returncode == 1 and "NO   privileges" in check.stdout


def test_no_such_pid(start):
    assert_refused(run_tool("-f", "-p", 4194305, 1), "no such process", "4194305", "pgrep")
    game = start("pingpong", 1, 1)
    thread = max(map(int, set(os.listdir(f"/proc/{game.pid}/task")) - {str(game.pid)}))
    assert_refused(run_tool("-f", "-p", thread, 1), f"use -t {thread}")


def test_unwritable_output(tmp_path):
    (tmp_path / "directory.svg").mkdir()
    for path in "/proc/x.svg", tmp_path / "missing/x.svg", tmp_path / "directory.svg":
        assert_refused(run_tool("-p", os.getpid(), "-o", path, 1), str(path), "writable")


def test_unknown_function_cgroup_or_container():
    mine = "-f", "-p", os.getpid(), 1
    assert_refused(run_tool(*mine, "--inside", "do_nanosleeb"), "nearest", "do_nanosleep")
    assert_refused(run_tool(*mine, "--cgroup", "/no/such"), "/no/such", "/proc/PID/cgroup")
    assert_refused(run_tool(*mine, "--container", "web"), "web", "docker ps")


def test_a_failed_poll_ends_the_trace_with_what_it_has(undo):
    sleeper = subprocess.Popen(["sleep", "600"])
    undo.callback(sleeper.kill)
    prefix = failing("epoll_wait,epoll_pwait", from_call=20)
    result = run_tool("--scope", "all", "-p", sleeper.pid, "--format", "json", 60, prefix=prefix)
    assert result.returncode == 1 and "ended early" in result.stderr.splitlines()[-1]
    report = json.loads(result.stdout)
    assert report["losses"]["read-failed"] and "Input/output error" in str(report["notes"])
    assert 0 < report["blocked_ns"] == report["window_ns"] < 30e9


def test_endless_text():
    assert_refused(run_tool("explain", "/dev/zero"), "more than 512 MiB")


def test_a_command_that_does_not_exist():
    result = run_tool("-f", "--", "/no/such/program")
    assert result.returncode == 1 and "cannot run /no/such/program" in result.stderr


@pytest.mark.parametrize(
    "flags",
    ["-p 1 -t 1", "-u -k", "-u -p 1", "-U -K", "-m 0", "-m 9 -M 1", "0", "-p x", "-o x.gif"]
    + ["--stack-storage-size 0", "--state asleep", "--children", "--scope nfs --inside x"],
)
def test_bad_usage(flags):
    # Without privileges, so that a flag accepted by mistake traces nothing.
    result = run_tool(*flags.split(), prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert result.returncode == 2 and not result.stdout


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    result = run_tool("--scope", "all", "-f", "--", "sleep", "0.1", stdout=writer)
    assert result.returncode == 0 and result.stderr.count("\n") == 1, result.stderr


def test_awkward_task_names_stay_one_harmless_frame(undo):
    shown = {
        b"a;b c": "a:b c",
        b"Thread 7": "Thread_7",
        b"\x1b[2J\n\x07": "\\x1b[2J\\x0a\\x07",
        b"\xff\xfeok": "\\xff\\xfeok",
        b"<script>&\"'": "<script>&\"'",
        b"--": "\\x2d-",
    }
    with tracing("--scope", "all", "--children", "-p", os.getpid()) as trace:
        for name in shown:
            if (pid := os.fork()) == 0:
                ctypes.CDLL(None).prctl(15, name)
                time.sleep(0.1)
                os._exit(0)
            os.waitpid(pid, 0)
    wanted = set(shown.values())
    assert wanted <= trace.tasks() and wanted <= {line.waker for line in trace.lines}
    assert "\x1b[2J\n\x07" in {process["task"] for process in trace.json["processes"]}
    stacks = run_tool("report", trace.path("offwake"), "--format", "stacks").stdout
    for text in trace.summary, stacks, trace.stdout, trace.path("json").read_text():
        assert all(c == "\n" or c.isprintable() for c in text)
    theirs = subprocess.check_output(["perl", FLAMEGRAPH_PL, "--minwidth=0", trace.path("folded")])
    # flamegraph.pl turns angle brackets into round ones.
    rounded = {name.replace("<", "(").replace(">", ")") for name in wanted}
    for picture, names in (trace.path("svg").read_bytes(), wanted), (theirs, rounded):
        root = ET.fromstring(picture)
        assert len(list(root.iter(f"{SVG}script"))) == 1
        assert names <= {title.text.rsplit(" (", 1)[0] for title in root.iter(f"{SVG}title")}


@pytest.mark.parametrize("scenario", ["lease-recovery", "dead-server", "stateid-wait"])
def test_flamegraph_pl_takes_the_folded_stacks(scenario):
    folded = subprocess.check_output(
        [TOOL, "report", PROJECT / f"tests/captures/{scenario}.offwake"]
    )
    drawn = subprocess.run(
        ["perl", FLAMEGRAPH_PL, "--colors=chain"], input=folded, capture_output=True
    )
    assert (drawn.returncode, drawn.stderr) == (0, b"")
    total = sum(int(line.split()[-1]) for line in folded.splitlines())
    assert (
        f"all ({total:,} samples".encode() in drawn.stdout and b"nfs4_atomic_open" in drawn.stdout
    )


def test_redaction_covers_a_trace_and_its_rescued_capture(tmp_path):
    gone = tmp_path / "gone"
    gone.mkdir()
    command = ["--", "rmdir", gone]
    result = run_tool("--scope", "all", "--redact", "-o", gone / "x.svg", *command)
    (rescued,) = [Path(word) for word in result.stderr.split() if word.endswith(".offwake")]
    capture = json.loads(gzip.decompress(rescued.read_bytes()).splitlines()[1])
    rescued.unlink()
    assert result.returncode == 1 and "rmdir" not in result.stderr
    assert (
        capture["meta"]["host"].startswith("host-") and "rmdir" not in capture["meta"]["selection"]
    )
    assert all(task["name"].startswith("task-") for task in capture["tasks"])


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("top --op getatr", "the nearest is GETATTR"),
        ("top --by client", "add --nfsd"),
        ("top -o x.svg", "no stacks to draw"),
        ("events --peer filer", "an IP address"),
        ("watch --dir x --listen example.com:80", "give a port"),
    ],
)
def test_bad_usage_names_the_remedy(arguments, advice):
    result = run_tool(*arguments.split())
    assert result.returncode == 2 and advice in result.stderr
