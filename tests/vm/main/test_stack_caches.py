"""A stack that is recognized is the one that an unwind would have given."""

from collections import Counter
from contextlib import ExitStack

from stalls.disguises import hide_symbols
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


def by_kernel_stack(capture):
    counts = Counter()
    for kernel, _, waits in sleeps(capture):
        counts[kernel[2:]] += waits  # The second frame is the one whose name is hidden.
    return counts


def test_stacks_that_look_alike_are_told_apart_as_by_a_plain_unwind(start):
    workload = start("lookalikes", 2800)
    flags = "--scope", "all", "-p", workload.pid
    with ExitStack() as traces:
        cached = traces.enter_context(tracing(*flags, "--unwind", "full", ends_itself=True))
        with ExitStack() as until_started:
            hide_symbols(until_started, "do_syscall_64")  # Without it the cache stays off.
            plain = traces.enter_context(tracing(*flags, "--unwind", "fp", ends_itself=True))
        workload.finish()
    assert by_kernel_stack(cached.capture) == by_kernel_stack(plain.capture)

    whole = Counter()
    for kernel, user, waits in sleeps(cached.capture):
        for caller in KERNEL_FRAMES.keys() & set(user):
            assert KERNEL_FRAMES[caller] in ";".join(kernel), (kernel, user)
            whole[caller] += waits
    assert whole.keys() == KERNEL_FRAMES.keys() and whole.total() > 2000
