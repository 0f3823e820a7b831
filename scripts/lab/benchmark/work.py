"""The work whose cost is measured. Each function returns instructions, on the counted clock."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from stalls.harness import EXPORT, MOUNT, sh
from stalls.programs import Workload, take_turns

from .measure import tasks_ns

REPEATS = 3
ROUND_TRIPS, TURNS_OF_SLEEPS, OPENS, LOCAL_OPENS = 10_000, 1_920, 1_000, 20_000
FILES = MODULES = 100
# A tracer empties its tables each second.
DRAIN_S = 1.2
LOCAL = Path("/dev/shm/work")
LOCAL_FILE, ARCHIVE, PACKAGE = LOCAL / "a/b/page", LOCAL / "files.tar", LOCAL / "package"
UNTAR = f"cd $0 && tar xf {ARCHIVE} && find . -type f -exec cat {{}} + >/dev/null"
IMPORT = "PYTHONPATH=$0 /usr/bin/python3 -B -S -c 'import package'"


def prepare() -> None:
    """Makes the files, and runs everything once so that its programs are cached."""
    LOCAL_FILE.parent.mkdir(parents=True)
    LOCAL_FILE.write_bytes(bytes(4096))
    for number in range(FILES):
        path = LOCAL / f"files/d{number // 20}/f{number % 20}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(3000))
    sh("tar", "-C", LOCAL, "-cf", ARCHIVE, "files")
    PACKAGE.mkdir()
    names = [f"m{number}" for number in range(MODULES)]
    for name in names:
        functions = (f"def f{i}(a):\n    return a+{i}\n" for i in range(30))
        (PACKAGE / f"{name}.py").write_text("".join(functions))
    (PACKAGE / "__init__.py").write_text(f"from . import {','.join(names)}")
    sh("/usr/bin/python3", "-m", "compileall", "-q", PACKAGE)
    untar(1)
    import_modules(1)


def busy_ns() -> int:
    """Of the one CPU. The counted clock runs on while that is idle, so idle time is taken out."""
    timers = Path("/proc/timer_list").read_text()
    idle = re.findall(r"\.(?:idle|iowait)_sleeptime *: (\d+)", timers)
    if not idle:  # Linux 7.3. The tasks' own time lacks only the interrupts of an idle CPU.
        return tasks_ns()
    return int(timers.split("now at ")[1].split()[0]) - sum(map(int, idle))


def whole_cpu(script: str, directories: list[str]) -> float:
    """The mean, with the server's work and the tracer's own."""
    time.sleep(DRAIN_S)
    before_ns = busy_ns()
    for directory in directories:
        subprocess.run(["sh", "-c", script, MOUNT / directory], check=True)
    time.sleep(DRAIN_S)
    return (busy_ns() - before_ns) / len(directories)


def untar(repeats: int = REPEATS) -> float:
    return whole_cpu(UNTAR, [Path(tempfile.mkdtemp(dir=MOUNT)).name for _ in range(repeats)])


def import_modules(repeats: int = REPEATS) -> float:
    """From copies that were made on the server, so that the client has cached nothing."""
    copies = [Path(tempfile.mkdtemp(dir=EXPORT)) for _ in range(repeats)]
    for copy in copies:
        shutil.copytree(PACKAGE, copy / PACKAGE.name)
    return whole_cpu(IMPORT, [copy.name for copy in copies])


def per_round(workloads: Iterable[Workload], rounds: int) -> float:
    """The median, by the workload's own clock."""
    return statistics.median(workload.finish()[0] for workload in workloads) / rounds


def round_trip() -> float:
    games = (Workload("pingpong", ROUND_TRIPS, 1, preexec_fn=take_turns) for _ in range(REPEATS))
    return per_round(games, ROUND_TRIPS)


def kinds_of_sleep() -> float:
    games = (Workload("sleeps", TURNS_OF_SLEEPS, preexec_fn=take_turns) for _ in range(REPEATS))
    return per_round(games, TURNS_OF_SLEEPS)


def openers(path: Path) -> list[Workload]:
    return [Workload("opener", OPENS, path) for _ in range(REPEATS)]


def local_open() -> float:
    return per_round(
        (Workload("opener", LOCAL_OPENS, LOCAL_FILE) for _ in range(REPEATS)), LOCAL_OPENS
    )


def mount_many(count: int) -> list[Path]:
    """A file on each of so many mounts, which share nothing but their server."""
    root = Path(tempfile.mkdtemp(dir=EXPORT))
    points = [LOCAL / f"mounts/{number}" for number in range(count)]
    for point in points:
        (root / point.name).mkdir()
        (root / point.name / "page").touch()
        point.mkdir(parents=True)
        source = f"127.0.0.1:/{root.name}/{point.name}"
        sh("mount.nfs", source, point, "-n", "-o", f"vers={os.environ['NFS_VERS']},nosharecache")
    return [point / "page" for point in points]
