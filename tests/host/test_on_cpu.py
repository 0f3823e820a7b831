"""`--on-cpu` and `--count` on a program that spins 30% of its time."""

import re
import subprocess

import pytest

from stalls.programs import WORKLOADS
from support import assert_refused, near, run_tool, source_line, total_ns, traced, tracing


def test_the_split_and_the_hottest_line_agree_with_the_program_and_perf(start, tmp_path):
    spinner, data = start("spinner", 60), tmp_path / "perf.data"
    record = "perf", "record", "-q", "-e", "cpu-clock", "-F", "99", "-o", data
    perf = subprocess.Popen([*record, "-p", str(spinner.pid)])
    with tracing("--on-cpu", "-p", spinner.pid, ends_itself=True) as trace:
        elapsed_ns, _ = spinner.finish()
    perf.wait(30)

    cpu = trace.json["on_cpu"]
    # Its 1.8 s of CPU take longer where a hypervisor steals some, so the truth is what it measured.
    running_ns = elapsed_ns - 4.2e9 - cpu["runqueue_ns"]
    share = cpu["running_ns"] / (cpu["running_ns"] + cpu["blocked_ns"])
    assert share == pytest.approx(running_ns / (running_ns + 4.2e9), abs=0.05) and share > 0.25
    whole_ns = cpu["running_ns"] + cpu["runqueue_ns"] + cpu["blocked_ns"]
    assert whole_ns == near(trace.json["window_ns"], 0.05)
    assert total_ns(trace.lines) == near(whole_ns, 0.001)
    assert cpu["blocked_ns"] == trace.json["blocked_ns"]
    assert total_ns(line for line in trace.lines if line.waker == "[running]") == near(
        cpu["running_ns"], 0.001
    )

    hottest, line = cpu["functions"][0], source_line("spinner.c", "the scan")
    assert (hottest["function"], hottest["lines"][0]["line"]) == ("scan_queue", line)
    assert re.match(
        rf"Running \d+% .* 0 s of it on NFS\n\nHottest .* scan_queue  spinner.c:{line} ",
        trace.summary,
    )
    report = ["perf", "report", "-q", "--stdio", "--sort", "symbol", "-i", data]
    assert subprocess.check_output(report, text=True).split()[2] == "scan_queue"

    svg = trace.path("svg").read_text()
    boxes = re.findall(r"<title>(\S+) \(([\d,]+) .*?fill=.rgb\((\d+),\d+,(\d+)", svg)
    boxes.sort(key=lambda box: int(box[1].replace(",", "")))
    is_warm = {name: int(red) > int(blue) for name, _, red, blue in boxes}
    assert is_warm["scan_queue"] and not is_warm["do_nanosleep"]


def test_calls_are_counted_exactly_and_only_in_the_chosen(start):
    spinner, bystander = start("spinner", 10), start("spinner", 10)
    flags = "--count", f"{WORKLOADS}/spinner:scan_queue", "--count", "usleep", "--frequency", 999
    with tracing(*flags, "-p", spinner.pid, ends_itself=True) as trace:
        bystander.go()
        _, scans = spinner.finish()
    calls = {each["function"]: each for each in trace.json["on_cpu"]["calls"]}
    assert (calls["scan_queue"]["calls"], calls["usleep"]["calls"]) == (scans, 10)
    assert calls["scan_queue"]["running_ns"] == near(300e6, 0.2)
    assert f"scan_queue: {scans} calls" in trace.summary


def test_a_command_is_counted_from_its_start():
    trace = traced(
        "--count", "scan_queue", "--", WORKLOADS / "spinner", 2, stdin=subprocess.DEVNULL
    )
    scans = re.search(r"^\d+ (\d+)$", trace.stderr, re.MULTILINE)[1]
    assert trace.json["on_cpu"]["calls"][0]["calls"] == int(scans)


def test_an_unknown_function_is_refused(start):
    flags = "--no-save", "-p", start("spinner", 1).pid, 1
    assert_refused(run_tool("--count", "scan_queu", *flags), "scan_queu", "PATH:")
    assert_refused(run_tool("--count", "/etc/passwd:main", *flags), "no ELF file")
