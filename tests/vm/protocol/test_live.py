"""The live view, in tmux."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from stalls.harness import until
from stalls.programs import TOOL


@pytest.fixture
def tmux(undo):
    socket = Path(tempfile.mkdtemp(), "tmux")

    def tmux(*words):
        return subprocess.check_output(["tmux", "-S", socket, *words], text=True)

    tmux("-f", "/dev/null", "new-session", "-d", "-x", "150", "-y", "30", "sh")
    undo.callback(tmux, "kill-server")
    return tmux


@pytest.mark.parametrize("ending", ["q", "C-c", "SIGTERM"])
def test_it_regroups_sorts_and_restores_the_terminal(lab, tmux, ending):
    hot, cold = lab.mount("hot\x1b[2J", "cold", options="noac")
    scratch = Path(tempfile.mkdtemp())

    def shows(pattern):
        until(pattern, lambda: re.search(pattern, tmux("capture-pane", "-p"), re.MULTILINE))

    def modes():
        return tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}").strip()

    top = f"sh -c 'echo $$ >pid; exec {TOOL} top --nfsd --op getattr,write -o top.html'"
    script = f"cd {scratch}; stty -g >before; echo EAR''LIER; {top}; echo status $?; stty -g >after"
    tmux("send-keys", script, "Enter")
    shows(r"COUNT .* OP +CLIENT +FILE")
    assert modes() == "1 0"
    fd = os.open(hot, os.O_PATH)
    for _ in range(50):
        os.fstat(fd)
    os.close(fd)
    cold.write_bytes(bytes(2048))
    if ending == "q":
        tmux("send-keys", "t")
        shows(r"FILE *\n +5\d .* GETATTR +127.0.0.1 +/srv/nfs/test-\w+/hot\\x1b\[2J$")
        tmux("send-keys", "2", "3", "s", "s", "s", "s", "s")
        shows(r"OP +USER +FILE *\n +1 .* 2.0 KiB +0 +WRITE +0 +/srv/nfs/test-\w+/cold$")
        tmux("send-keys", "1", "3", "7", "6")
        shows(r"SEQUENCE *\n.* SEQUENCE,PUTFH,WRITE")
        tmux("send-keys", "6", "7")
        tmux("resize-window", "-x", "8", "-y", "2")
        tmux("resize-window", "-x", "150", "-y", "30")
        shows(r"ERRORS +FILE")
    if ending == "SIGTERM":
        os.kill(int((scratch / "pid").read_text()), 15)
    else:
        tmux("send-keys", ending)
    shows(r"^status 0")
    until("stty", lambda: (scratch / "after").exists() and (scratch / "after").read_text())
    assert (scratch / "after").read_text() == (scratch / "before").read_text()
    assert modes() == "0 1"
    assert re.search(r"EARLIER(.|\n)*/hot", tmux("capture-pane", "-p", "-S", "-"))
    assert "/hot\\x1b[2J</th>" in (scratch / "top.html").read_text()
