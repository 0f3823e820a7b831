"""Time is conserved, and wakers are right, with both CPUs running at once."""

import resource
import time
from pathlib import Path

from stalls.harness import KERNEL, until_blocked_in
from support import near, total_ns, tracing

PIPE = "anon_pipe" if KERNEL == "newest" else "pipe"


def test_a_thousand_threads_blocked_in_opens(lab, start):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    paths = lab.mount(*(f"page-{n}" for n in range(1000)))
    victim = start("opener", 1, *paths)
    with tracing("-p", victim.pid, ends_itself=True) as trace:
        revive = lab.kill_server()
        victim.go()
        until_blocked_in(victim.pid, "nfs4_atomic_open")
        time.sleep(8)
        revive()
        _, off_cpu_ns = victim.finish()
    reported_ns = trace.json["blocked_ns"] + trace.json["lost_ns"]
    print(f"reported {reported_ns} + {trace.json['runqueue_ns']}, off the CPU {off_cpu_ns}")
    assert reported_ns + trace.json["runqueue_ns"] == near(off_cpu_ns, 0.02)
    assert reported_ns > max(1000 * 4e9, 0.9 * off_cpu_ns)
    files = {each["file"] for each in trace.json["slow_opens"]}
    skipped = trace.unavoidable_skips()
    assert files <= set(map(str, paths)) and len(files) >= len(paths) - skipped
    for line in trace.having("rpc_wait_bit_killable"):
        assert "rpciod" in line.waker or "xprtiod" in line.waker
        assert "__rpc_execute" in line.waker_frames


def partner(task):
    return {"ping": "pong", "pong": "ping"}[task[:4]] + task[4:]


def conserved_sleeps(game):
    with tracing("--scope", "all", "-p", game.pid, ends_itself=True) as trace:
        _, slept_ns = game.finish()
    in_game = trace.having(f"{PIPE}_read") + trace.having(f"{PIPE}_write")
    sleeps = [line for line in in_game if line.task != "pingpong" and line.waker != "[preempted]"]
    print(f"reported {total_ns(sleeps)}, slept {slept_ns}")
    assert total_ns(sleeps) == near(slept_ns, 0.02)
    assert not trace.own_losses()
    return sleeps


def test_a_storm_of_short_waits(start):
    game = start("pingpong", 1500, 16)
    sleeps = conserved_sleeps(game)
    assert all(line.waker == partner(line.task) for line in sleeps)


def test_wakers_that_come_before_the_sleeper_has_left(start):
    """With one pair on two CPUs, a reply often arrives while its reader is going to sleep."""
    game = start("pingpong", 10000, 1)
    with tracing("--scope", "all", "-p", game.pid, ends_itself=True) as trace:
        game.finish()
    reads = [line for line in trace.having(f"{PIPE}_read") if line.task != "pingpong"]
    assert {line.waker for line in reads} - {"[preempted]"} == {"ping-0", "pong-0"}
    assert all(line.waker != line.task for line in reads)
    assert not trace.own_losses()


def test_signals_that_cancel_sleeps(start):
    game = start("pingpong", 1000, 16, 2000)
    sleeps = conserved_sleeps(game)
    wakers = [";".join(line.waker_frames) for line in sleeps if line.waker != partner(line.task)]
    # A thread that a signal lets out of the starting barrier may get the barrier's wakeup later.
    assert all("signal" in frames or "pthread_barrier_wait" in frames for frames in wakers)
    assert any("signal" in frames for frames in wakers)


def test_full_tables_are_reported_with_their_time_and_their_cure(start):
    game = start("pingpong", 1000, 8)
    whole = "--scope", "all", "--state", "interruptible", "--comm", "ping-*,pong-*"
    for_pairs = tracing(*whole, "--pair-storage-size", 4)
    with for_pairs as pairs, tracing("--scope", "all", "--stack-storage-size", 8) as stacks:
        _, slept_ns = game.finish()
    in_game = pairs.json["blocked_ns"] - total_ns(pairs.having("futex_wait"))
    assert pairs.json["lost_ns"] > slept_ns / 2 and "--pair-storage-size" in pairs.summary
    assert in_game + pairs.json["lost_ns"] >= slept_ns * 0.98
    (loss,) = [each for each in stacks.json["loss_details"] if each["id"] == "stack-table-full"]
    assert loss["blocked_ns"] >= slept_ns * 0.98
    assert "--stack-storage-size" in stacks.stderr and stacks.having("[Missed Kernel Stack]")


def test_probes_that_the_kernel_skips_are_counted(lab, start):
    """A preempted probe keeps the next task on its CPU from running it."""
    if KERNEL not in ("5.10", "rt"):  # The one is never preempted, and the other always may be.
        Path("/sys/kernel/debug/sched/preempt").write_text("full")
    opener = start("opener", 500, *lab.mount(*(f"page-{n}" for n in range(8))))
    with tracing("-p", opener.pid, ends_itself=True) as trace:
        opener.finish()
    assert ("probe-skipped" in trace.json["losses"]) == (KERNEL == "newest")
