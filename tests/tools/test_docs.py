"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess

import pytest

from stalls.programs import PROJECT, TOOL
from support import examples

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
EXAMPLES = [
    example
    for page in PAGES
    for example in examples(page)
    if re.search(r"(^|\| |sudo )offwake-nfs ", example)
]
# Each ends an example that was parsed, and stopped only for what this machine lacks.
LACKS = "root privileges|no such process|no running container|not loaded|can't be traced"
# Root without capabilities can trace nothing. `now` would still list this machine's tasks.
SUDO = """#!/bin/bash
[[ $2 != now ]] || set -- "$@" --help
[[ $2 != watch ]] || set -- "$@" --dir incidents
((EUID != 0)) || set -- setpriv --bounding-set=-all --inh-caps=-all "$@"
exec "$@"
"""


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example(example, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "offwake-nfs").symlink_to(TOOL)
    (tools / "flamegraph.pl").symlink_to("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
    scripts = {"sudo": SUDO, "dmesg": f"#!/bin/sh\ncat {PROJECT}/tests/replay/hung-tasks.txt"}
    for name, text in scripts.items():
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)
    (tmp_path / "debug").mkdir()
    shutil.copy(PROJECT / "tests/replay/hung-tasks.txt", tmp_path / "ticket.txt")
    for name in re.findall(r"[\w*/-]+\.offwake", example):
        path = tmp_path / name.replace("*", "web1")
        path.parent.mkdir(exist_ok=True)
        shutil.copy(PROJECT / "tests/captures/lease-recovery.offwake", path)
    environment = {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}"}
    argv = ["bash", "-o", "pipefail", "-c", example]
    result = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)
    is_for_a_real_host = "sudo " in example and re.search(LACKS, result.stderr)
    assert result.returncode == (1 if is_for_a_real_host else 0), result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / path if path else page).read_text(), re.M)
        anchors = {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}
        assert not anchor or anchor in anchors, (path, anchor)
