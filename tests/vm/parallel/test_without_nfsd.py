"""A host with no server. This ends the lab's own, so it comes last in its boot."""

import subprocess

from stalls.harness import sh, unmount, until
from support import assert_refused, run_tool


def test_the_server_is_named_as_missing_and_the_client_goes_on():
    unmount()
    sh("rpc.nfsd", "0")
    assert "nfsd had no threads" in run_tool("top", "--nfsd", "100ms").stdout
    sh("pkill", "-KILL", "--exact", "rpc.mountd|nfsdcld")
    for command in ["umount", "/proc/fs/nfsd"], ["rmmod", "nfsd"]:
        until(command[0], lambda command=command: not subprocess.run(command).returncode)
    for arguments in ["top", "--nfsd"], ["events", "--nfsd"], ["--nfsd", "-f"]:
        assert_refused(run_tool(*arguments, 1), "nfsd is not loaded", "drop --nfsd")
    assert run_tool("events", "100ms").returncode == 0
