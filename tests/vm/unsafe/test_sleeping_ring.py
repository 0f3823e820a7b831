"""Linux 5.10 with PREEMPT_RT, where a write to the ring buffer from the scheduler could hang."""

from support import assert_refused, run_tool


def test_tracing_is_refused_before_anything_loads(tmp_path):
    calls = tmp_path / "calls"
    strace = "strace", "--follow-forks", "--seccomp-bpf", "--trace=bpf", "--output", calls
    for command in ["-f", 1], ["top", 1], ["events", "--nfsd", 1], ["watch", "--dir", tmp_path]:
        result = run_tool(*command, prefix=strace)
        assert_refused(result, "could hang", "PREEMPT_RT", "`now` and `explain` still work")
        assert "exited with 1" in calls.read_text() and "bpf(" not in calls.read_text()
    check = run_tool("check")
    assert check.returncode == 1 and "NO   safe to trace" in check.stdout


def test_now_and_explain_work(still_answers):
    still_answers()
