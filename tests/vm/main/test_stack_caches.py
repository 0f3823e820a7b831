"""A stack that is recognized is the one that an unwind would have given."""

from collections import Counter
from contextlib import ExitStack, contextmanager

from stalls.disguises import hide_symbols
from stalls.programs import take_turns
from support import tracing

KERNEL_FRAMES = {
    "by_nanosleep": "sys_nanosleep",
    "by_clock_nanosleep": "sys_clock_nanosleep",
    "by_ppoll": "sys_ppoll",
    "by_pselect6": "do_select",
    "by_epoll_pwait": "sys_epoll_pwait",
    "by_futex": "futex_wait",
    "by_rt_sigtimedwait": "sys_rt_sigtimedwait",
}


def sleeps(capture):
    """The kernel stack, the user stack and the count of each pair."""

    def names(stack):
        return tuple(capture["frames"][frame]["name"] for frame in capture["stacks"][stack])

    for pair in capture["pairs"]:
        if pair["waker_kind"] == "timeout":
            side = pair["blocked"]
            yield names(side["kernel"]), names(side["user"]), pair["totals"]["waits"]


@contextmanager
def cached_and_plain(workload, *cached_flags):
    """Two traces of the same run. The second unwinds every kernel stack."""
    flags = "--scope", "all", "-p", workload.pid
    with ExitStack() as traces:
        cached = traces.enter_context(tracing(*flags, *cached_flags, ends_itself=True))
        with ExitStack() as until_started:
            hide_symbols(until_started, "do_syscall_64")  # Without it the cache stays off.
            plain = traces.enter_context(tracing(*flags, "--unwind", "fp", ends_itself=True))
        yield cached, plain


def by_kernel_stack(capture):
    counts = Counter()
    for kernel, _, waits in sleeps(capture):
        counts[kernel[2:]] += waits  # The second frame is the one whose name is hidden.
    return counts


def test_stacks_that_look_alike_are_told_apart_as_by_a_plain_unwind(start):
    workload = start("lookalikes", 2800)
    with cached_and_plain(workload, "--unwind", "full") as (cached, plain):
        workload.finish()
    assert by_kernel_stack(cached.capture) == by_kernel_stack(plain.capture)

    whole = Counter()
    for kernel, user, waits in sleeps(cached.capture):
        for caller in KERNEL_FRAMES.keys() & set(user):
            assert KERNEL_FRAMES[caller] in ";".join(kernel), (kernel, user)
            whole[caller] += waits
    assert whole.keys() == KERNEL_FRAMES.keys() and whole.total() > 2000


def by_both_stacks(capture):
    def names(side):
        stack = [] if side.get("kernel") is None else capture["stacks"][side["kernel"]]
        frames = [capture["frames"][frame]["name"] for frame in stack]
        return tuple(frames[2:] if frames and "SYSCALL" in frames[0] else frames)

    counts = Counter()
    for pair in capture["pairs"]:
        if pair["waker_kind"] in ("task", "softirq"):
            counts[names(pair["blocked"]), names(pair["waker"])] += pair["totals"]["waits"]
    return counts


def test_many_kinds_of_sleep_and_their_wakers_are_told_apart(start):
    turns = 50
    workload = start("sleeps", 64 * turns, preexec_fn=take_turns)
    with cached_and_plain(workload) as (cached, plain):
        workload.finish()
    counts = by_both_stacks(cached.capture)
    assert counts == by_both_stacks(plain.capture)
    repeated = [pair for pair, waits in counts.items() if waits >= turns / 2]
    assert len(repeated) > 32  # Some kinds share their stacks.
    assert any("tcp_v4_rcv" in waker for _, waker in repeated)  # On the interrupts' own stack.
