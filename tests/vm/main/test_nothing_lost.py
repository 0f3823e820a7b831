"""Outputs that block, and a recorder that runs out of room."""

import fcntl
import os
import signal
import subprocess
import time
from pathlib import Path

from stalls.harness import EXPORT, MOUNT, Tracer, until
from stalls.programs import TOOL
from support import report_of


def helpers_writing():
    def is_one(path):
        try:
            return path.read_bytes() == b"offwake-nfs-helper\0save\0"
        except OSError:  # It has just exited.
            return False

    return any(map(is_one, Path("/proc").glob("[0-9]*/cmdline")))


def test_a_save_that_timed_out_does_not_come_back(lab, start):
    path = lab.mount("page")[0].with_name("report.txt")
    on_server = EXPORT / path.relative_to(MOUNT)
    tracer = Tracer([TOOL, "-p", str(start("pingpong", 1, 1).pid), "-o", str(path)])
    cure = lab.kill_server()
    assert tracer.stop() == 1 and b"did not answer" in tracer.stderr
    assert helpers_writing()
    on_server.write_text("newer")
    cure()
    path.with_name("wakes-the-client").touch()
    until("the helper to end", lambda: not helpers_writing())
    assert on_server.read_text() == "newer"
    assert not list(on_server.parent.glob(".offwake-*"))
