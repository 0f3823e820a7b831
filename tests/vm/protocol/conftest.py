import fcntl
import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from stalls.harness import Tracer, sh
from stalls.programs import TOOL


@pytest.fixture
def watching():
    """Runs the tool with JSON output while the block runs, which then has `.result`."""

    @contextmanager
    def watching(command, *flags):
        tracer = Tracer([TOOL, command, "--format", "json", *map(str, flags)])
        try:
            assert tracer.ready.is_set(), tracer.stderr.decode()
            yield tracer
            assert tracer.stop() == 0, tracer.stderr.decode()
        finally:
            tracer.process.kill()
        text = tracer.stdout.decode()
        lines = command == "events"
        tracer.result = list(map(json.loads, text.splitlines())) if lines else json.loads(text)

    return watching


@pytest.fixture
def housework():
    """A little of everything in a directory on NFS, with a few errors."""

    def housework(directory):
        path = directory / "page"
        with path.open("wb") as file:
            file.write(bytes(70_000))
            file.flush()
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            fcntl.lockf(file, fcntl.LOCK_EX)
        assert len(path.read_bytes()) == 70_000
        path.chmod(0o600)
        (directory / "sub").mkdir()
        (directory / "sub/link").symlink_to("../page")
        os.link(path, directory / "twin")
        (directory / "twin").rename(directory / "sub/twin")
        assert len(os.listdir(directory / "sub")) == 2
        pytest.raises(FileNotFoundError, (directory / "missing").stat)
        pytest.raises(OSError, (directory / "sub").rmdir)
        (directory / "sub/twin").unlink()
        os.statvfs(directory)

    return housework


@pytest.fixture
def disk(undo):
    """A real filesystem, and where it is mounted over NFSv3. A tmpfs never waits or forgets."""
    exported, mounted = (Path(tempfile.mkdtemp(dir="/run")) for _ in range(2))
    sh("mkfs.ext4", "-q", "-O", "^has_journal", f"{exported}.img", "4M")
    sh("modprobe", "-a", "loop", "ext4")
    sh("mount", "-o", "loop", f"{exported}.img", exported)
    sh("exportfs", "-i", "-o", "rw,no_root_squash,no_subtree_check", f"127.0.0.1:{exported}")
    sh("mount.nfs", f"127.0.0.1:{exported}", mounted, "-o", "vers=3,noac")
    undo.callback(sh, "umount", mounted)
    return exported, mounted
