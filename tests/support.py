"""Running the tool, and reading what it wrote."""

import functools
import gzip
import json
import re
import subprocess
import tempfile
from collections import namedtuple
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import urlopen

import pytest

from stalls.harness import KERNEL, Run, Tracer, until
from stalls.programs import PROJECT, TOOL
from stalls.scenarios import SCENARIOS

Line = namedtuple("Line", "task blocked waker_frames waker us")
# These may preempt a probe, and then skip it for other tasks on that CPU.
SKIPS_PROBES = KERNEL in ("newest", "rt")
READERS_UNKNOWN = (
    "Under PREEMPT_RT a directory's lock does not name its readers, so a holder is known only if "
    "it changes the directory."
)
# What every trace of NFS says on this kernel.
USUAL_NOTES = [READERS_UNKNOWN] if KERNEL == "rt" else []


def parse_folded(text):
    lines = []
    for line in text.splitlines():
        stack, us = line.rsplit(" ", 1)
        frames = tuple(stack.split(";"))
        assert frames.count("--") == 1, line
        middle = frames.index("--")
        lines.append(
            Line(frames[0], frames[1:middle], frames[middle + 1 : -1], frames[-1], int(us))
        )
    return lines


def total_ns(lines):
    return 1000 * sum(line.us for line in lines)


def off_cpu_ns(calls, syscall):
    """A task counts as running for as long as the emulator's other CPU has the turn."""
    return sum(call["wall_ns"] - call["cpu_ns"] for call in calls if call["syscall"] == syscall)


def near(value, share):
    return pytest.approx(value, rel=share)


def run_tool(*arguments, prefix=(), **options):
    argv = [*prefix, TOOL, *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(argv, text=True, timeout=120, **options)


def failing(calls, from_call):
    """A prefix under which these system calls of the main thread start to fail."""
    injection = f"inject={calls}:error=EIO:when={from_call}+"
    return "strace", "-qo", "/dev/null", "-e", f"trace={calls}", "-e", injection


def assert_refused(result, *words):
    """One line that names the cause and the remedy, before any tracing."""
    assert result.returncode == 1 and not result.stdout, result
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in words), line


def unavoidable_skips(report):
    return report["losses"].get("probe-skipped", 0) if SKIPS_PROBES else 0


def own_losses(report):
    """But for the kernel's skips, where no program can prevent them."""
    losses = dict(report["losses"])
    for kind in "probe-skipped", "rpcs-uncounted":  # A skip can hide who sent one RPC.
        if losses.get(kind, 0) <= unavoidable_skips(report):
            losses.pop(kind, None)
    return set(losses)


def other_notes(report):
    """But for those on losses, and on what was saved or left out."""
    return [note for note in report["notes"] if not note.startswith(("Lost:", "Saved", "Left out"))]


class Trace:
    """One run of the tool, which writes every format to a directory of its own."""

    def __init__(self, *arguments, prefix=(), tool=TOOL):
        self.directory = Path(tempfile.mkdtemp())
        endings = "json", "folded", "txt", "svg", "offwake"
        outputs = [word for ending in endings for word in ("-o", self.path(ending))]
        self.argv = list(map(str, [*prefix, tool, *outputs, *arguments]))

    def path(self, ending):
        return self.directory / f"trace.{ending}"

    def load(self, tracer, status):
        self.stdout, self.stderr = tracer.stdout.decode(), tracer.stderr.decode()
        assert status == 0, self.stderr
        self.json = json.loads(self.path("json").read_text())
        self.lines = parse_folded(self.path("folded").read_text())
        self.summary = self.path("txt").read_text()
        self.capture = json.loads(
            gzip.decompress(self.path("offwake").read_bytes()).split(b"\n")[1]
        )
        print(self.summary)
        return self

    def own_losses(self):
        return own_losses(self.json)

    def unavoidable_skips(self):
        return unavoidable_skips(self.json)

    def having(self, frame):
        """The lines with this blocked frame."""
        return [line for line in self.lines if frame in line.blocked]

    def tasks(self):
        return {line.task for line in self.lines}

    def pids(self):
        return {process["pid"] for process in self.json["processes"]}

    def victim_ns(self, syscall):
        return sum(call["wall_ns"] for call in self.truth["calls"] if call["syscall"] == syscall)

    def victim_off_cpu_ns(self, syscall):
        return off_cpu_ns(self.truth["calls"], syscall)


@contextmanager
def tracing(*arguments, ends_itself=False, prefix=(), tool=TOOL, **options):
    """Traces while the block runs. The trace has its results after the block."""
    trace = Trace(*arguments, prefix=prefix, tool=tool)
    trace.tracer = tracer = Tracer(trace.argv, **options)
    try:
        assert tracer.ready.wait(1), tracer.stderr.decode()
        yield trace
        trace.load(tracer, tracer.wait() if ends_itself else tracer.stop())
    finally:
        tracer.process.kill()


def traced(*arguments, **options):
    """A trace that ends by itself."""
    with tracing(*arguments, ends_itself=True, **options) as trace:
        return trace


def stalled_afresh(scenario, *arguments, vers="4.1", tool=TOOL):
    """The trace of a lab scenario's victim."""
    trace = Trace("-p", "{pid}", *arguments, tool=tool)
    with ExitStack() as undo:
        run = Run(scenario, vers, trace.argv, undo)
        SCENARIOS[scenario][0](run)
        trace.truth = run.truth()
        return trace.load(run.tracer, run.tracer.stop())


stalled = functools.cache(stalled_afresh)  # For tests that can share a run.


def versions(*usual, full=()):
    """Runs a test on each NFS version."""
    extra = [pytest.param(vers, marks=pytest.mark.full) for vers in full]
    return pytest.mark.parametrize("vers", [*usual, *extra])


def source_line(workload, comment):
    """The number of the workload's line that ends in this comment."""
    lines = (PROJECT / "tests/workloads" / workload).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {comment} */" in line)


class Watch(Tracer):
    """A running recorder, with a directory of its own unless it is given one."""

    def __init__(self, undo, *flags, directory=None, prefix=(), tool=TOOL):
        self.directory = directory or Path(tempfile.mkdtemp(dir="/dev/shm"), "incidents")
        super().__init__(list(map(str, [*prefix, tool, "watch", "--dir", self.directory, *flags])))
        undo.callback(self.process.kill)
        assert self.ready.is_set(), self.stderr.decode()

    def captures(self):
        return sorted(self.directory.glob("*.offwake"))

    def until_said(self, words, times=1):
        until(f"{words} × {times}", lambda: self.stderr.count(words.encode()) >= times)

    def url(self):
        return self.stderr.decode().split("Serving ")[1].split()[0]

    def metrics(self):
        with urlopen(self.url(), timeout=5) as reply:
            return reply.read().decode()


def report_of(capture):
    return json.loads(run_tool("report", capture, "--format", "json").stdout)


def examples(page):
    """The commands in a page's shell blocks. An indented line goes on with the one before."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [command for block in blocks for command in re.split(r"\n(?=\S)", block.strip())]
