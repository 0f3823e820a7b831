"""The same workload, traced by bcc's offwaketime and by us at once."""

from collections import Counter
from pathlib import Path

from stalls.harness import Tracer
from stalls.programs import bcc_offwaketime
from support import near, parse_folded, total_ns, tracing

ENTRY = "entry_SYSCALL_64_after_hwframe"


def heaviest(lines):
    """Kernel stacks, without the innermost frames, which bcc drops."""
    sums = Counter()
    for line in lines:
        if ENTRY in line.blocked and "schedule" in line.blocked:
            blocked = line.blocked[line.blocked.index(ENTRY) : line.blocked.index("schedule")]
            waker = tuple(frame for frame in line.waker_frames if frame != "try_to_wake_up")
            sums[blocked, waker] += line.us
    return [stack for stack, _ in sums.most_common(2)]


def test_heaviest_stacks_and_total_agree(lab, start):
    (path,) = lab.mount("page")
    lab.open_on_server(path)
    victim = start("opener", 20, path)
    with bcc_offwaketime() as bcc:
        # Folded, it prints no header; its programs show when it has attached.
        theirs = Tracer([*bcc, "-f", "-p", str(victim.pid)], 0)
        lab.undo.callback(theirs.process.kill)
        while "try_to_wake_up" not in Path("/sys/kernel/debug/kprobes/list").read_text():
            assert theirs.process.poll() is None, theirs.stderr.decode()
            theirs.ready.wait(2)
    theirs.ready.wait(5)
    with tracing("--scope", "all", "-p", victim.pid, ends_itself=True) as ours:
        lab.slow_network(100)
        victim.finish()
    assert theirs.stop() == 0
    # The wait for the go began before either trace: only we report it.
    completed = [line for line in ours.lines if "pipe_read" not in line.blocked]
    bccs = parse_folded(theirs.stdout.decode())
    print(f"ours {total_ns(completed)} ns, bcc's {total_ns(bccs)} ns")
    assert total_ns(completed) == near(total_ns(bccs), 0.05)
    assert set(heaviest(completed)) == set(heaviest(bccs)) and len(heaviest(bccs)) == 2
