"""Every program loads on this kernel, with room to spare."""

from benchmark.verifier import LIMIT, largest_counts, programs
from stalls.harness import KERNEL

# These need the modules' BTF. Each has a substitute that does not.
TYPED = {"on_call_end", "on_handle", "on_reply", "on_request"}


def test_every_program_takes_under_half_of_the_limit():
    counts = largest_counts()
    assert set(programs()) ^ set(counts) == (TYPED if KERNEL == "5.10" else set())
    assert max(counts.values()) < LIMIT / 2, counts
