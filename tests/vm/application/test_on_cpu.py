"""Samples and counts of calls, which each kernel takes in its own way."""

from stalls.programs import WORKLOADS
from support import near, source_line, tracing


def test_the_hottest_line_its_whole_stack_and_its_calls(start):
    spinner = start("spinner", 40)
    flags = "--count", f"{WORKLOADS}/spinner:scan_queue", "--count", "usleep", "--unwind", "full"
    with tracing("--on-cpu", *flags, "-p", spinner.pid, ends_itself=True) as trace:
        elapsed_ns, scans = spinner.finish()
    cpu = trace.json["on_cpu"]
    hottest, line = cpu["functions"][0], source_line("spinner.c", "the scan")
    assert (hottest["function"], hottest["lines"][0]["line"]) == ("scan_queue", line)
    assert max(trace.having("scan_queue"), key=lambda line: line.us).blocked[0] == "_start"
    assert cpu["running_ns"] + cpu["runqueue_ns"] == near(elapsed_ns - 40 * 70e6, 0.2)
    calls = {each["function"]: each["calls"] for each in cpu["calls"]}
    assert calls == {"scan_queue": scans, "usleep": 40}
