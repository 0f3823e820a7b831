"""Incidents whose root cause is known. Each is set up healthy, and its fault comes with `begin`."""

import contextlib
import ctypes
import itertools
import mmap
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .harness import EXPORT, LabError, Task, sh, until
from .network import Disk, Site, enter, listens

FILES, BLOCK = 20, 4096
QUICK_PACE_S, EASY_PACE_S, BURST_PAUSE_S = 0.01, 0.3, 1.3


@dataclass
class Incident:
    site: Site
    victim: Task
    begin: Callable[[], object]


def start(site: Site, work: Callable[[], object], released: bool = True) -> Task:
    task = Task("victim", work)
    site.undo.callback(os.kill, task.pid, signal.SIGKILL)
    if released:
        task.release()
    return task


def repeat(step: Callable[[int], object], pace_s: float) -> None:
    for n in itertools.count():
        with contextlib.suppress(OSError):  # As on a soft mount.
            step(n)
        time.sleep(pace_s)


def make_pages(directory: Path = EXPORT) -> None:
    # Delegations would let the client open a file again without asking.
    Path("/proc/sys/fs/leases-enable").write_text("0")
    if not (directory / "www").exists():
        (directory / "www").mkdir()
        for n in range(FILES):
            (directory / f"www/{n}").write_bytes(bytes(2000))


def read_page(site: Site, n: int) -> None:
    with (site.point / f"www/{n % FILES}").open("rb", buffering=0) as page:
        os.posix_fadvise(page.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        page.read(BLOCK)


def web_worker(site: Site, pace_s: float = EASY_PACE_S, released: bool = True) -> Task:
    make_pages()
    return start(site, partial(repeat, partial(read_page, site), pace_s), released)


def mount_directly(source: str, point: Path, options: str) -> None:
    """Far quicker than mount.nfs, but the options must give both addresses."""
    if ctypes.CDLL(None).mount(source.encode(), bytes(point), b"nfs", 0, options.encode()):
        raise LabError(f"cannot mount {point}")


def healthy(site: Site, vers: str = "4.1") -> Incident:
    site.mount(vers)
    return Incident(site, web_worker(site, QUICK_PACE_S), lambda: None)


def latency(site: Site, ms: float, vers: str = "4.1") -> Incident:
    """The route gets longer under a connection that is already there."""
    site.mount(vers)
    return Incident(site, web_worker(site, QUICK_PACE_S), partial(site.delay, ms))


def distance(site: Site, ms: float, vers: str = "4.1") -> Incident:
    """The server is far away from the start, and the work begins."""
    site.delay(ms)
    site.mount(vers)
    victim = web_worker(site, QUICK_PACE_S, released=False)
    return Incident(site, victim, victim.release)


def loss(site: Site, link: str, percent: float, vers: str = "4.1") -> Incident:
    site.mount(vers)
    victim = web_worker(site, QUICK_PACE_S)
    return Incident(site, victim, partial(site.shape, link, "loss", f"{percent}%"))


def saturated(site: Site, link: str, mbit: float, vers: str = "4.1") -> Incident:
    """A narrow link, on which a large file starts to be written or read."""
    name = f"large{site.number}"
    (EXPORT / name).write_bytes(bytes(1 << 20))
    site.undo.callback(os.truncate, EXPORT / name, 0)
    site.mount(vers)
    site.shape(link, "rate", f"{mbit}mbit")

    def transfer(_: int) -> None:
        with (site.point / name).open("r+b", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if link == "outward":
                file.write(bytes(1 << 20))
            else:
                file.read()

    victim = start(site, partial(repeat, transfer, 0), released=False)
    return Incident(site, victim, victim.release)


def in_bursts(tasks: int, step: Callable[[int], object]) -> None:
    """The pause is long enough for TCP to start slowly again."""

    def burst(_: int) -> None:
        threads = [threading.Thread(target=step, args=[n]) for n in range(tasks)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    repeat(burst, BURST_PAUSE_S)


def bursts_at_a_distance(site: Site, ms: float, tasks: int) -> Incident:
    """On NFSv3, where no session limits how many requests are sent at once."""
    site.delay(ms)
    site.mount("3")
    work = partial(in_bursts, tasks, lambda _: os.statvfs(site.point))
    victim = start(site, work, released=False)
    return Incident(site, victim, victim.release)


def slow_disk(site: Site, ms: int, vers: str = "4.1", burst: int = 0) -> Incident:
    """Every call of the victim is a small READ, so no quick one shows that the network is fine."""
    disk = Disk(site.number)
    with (disk.path / "table").open("wb") as table:
        table.write(bytes(FILES * BLOCK))
        table.flush()
        os.fsync(table.fileno())
    site.mount(vers)

    def work() -> None:
        on_server = os.open(disk.path / "table", os.O_RDONLY)
        fd = os.open(site.point / disk.name / "table", os.O_RDONLY | os.O_DIRECT)
        aligned = mmap.mmap(-1, BLOCK)

        def read(n: int) -> None:
            os.posix_fadvise(on_server, 0, 0, os.POSIX_FADV_DONTNEED)
            os.preadv(fd, [aligned], n * 7 % FILES * BLOCK)

        if burst:
            in_bursts(burst, read)
        else:
            repeat(read, QUICK_PACE_S)

    sh("blockdev", "--setra", "0", f"/dev/mapper/{disk.name}")
    return Incident(site, start(site, work), partial(disk.slow_down, ms))


def frozen_export(site: Site, vers: str = "4.1") -> Incident:
    disk = Disk(site.number)
    site.mount(vers)

    def freeze() -> None:
        sh("fsfreeze", "--freeze", disk.path)
        site.undo.callback(sh, "fsfreeze", "--unfreeze", disk.path)

    def create(n: int) -> None:
        (site.point / disk.name / str(n)).touch()

    return Incident(site, start(site, partial(repeat, create, EASY_PACE_S)), freeze)


def together(tasks: int, step: Callable[[int], object], pace_s: float = 0) -> None:
    for _ in range(tasks - 1):
        threading.Thread(target=repeat, args=[step, pace_s]).start()
    repeat(step, pace_s)


def convoy(site: Site, ms: float) -> Incident:
    """Tasks queue for the lock of one directory, in which each creates a file."""
    (EXPORT / site.client).mkdir()
    site.delay(ms)
    site.mount("4.1")

    def create(n: int) -> None:
        (site.point / site.client / f"{threading.get_native_id()}-{n}").touch(exist_ok=False)

    victim = start(site, partial(together, 12, create), released=False)
    return Incident(site, victim, victim.release)


def behind_a_frozen_holder(site: Site) -> Incident:
    """The victim waits for a directory's lock. Its holder is not traced."""
    holder = frozen_export(site)
    victim = start(site, (site.point / f"disk{site.number}" / "next").touch, released=False)

    def begin() -> None:
        holder.begin()
        time.sleep(2 * EASY_PACE_S)
        victim.release()

    return Incident(site, victim, begin)


def few_slots(site: Site, ms: float) -> Incident:
    """On NFSv3, where the server can't hand out more of them."""
    slots = Path("/proc/sys/sunrpc/tcp_max_slot_table_entries")
    usual = slots.read_text()
    slots.write_text("2")
    site.delay(ms)
    site.mount("3")
    slots.write_text(usual)
    work = partial(together, 24, lambda _: os.statvfs(site.point))
    victim = start(site, work, released=False)
    return Incident(site, victim, victim.release)


def large_replies_dropped(site: Site) -> Incident:
    """As `mtu_black_hole`, with the narrow link on the way back."""
    site.drop("meta l4proto icmp", hook="output")
    (EXPORT / f"large{site.number}").write_bytes(bytes(1 << 20))
    site.mount("4.1")
    victim = start(site, (site.point / f"large{site.number}").read_bytes, released=False)
    return Incident(site, victim, victim.release)


def mtu_black_hole(site: Site, vers: str = "4.1") -> Incident:
    """The site's outward link must be narrow."""
    site.drop("meta l4proto icmp", hook="output")
    site.mount(vers)
    write = partial((site.point / f"large{site.number}").write_bytes, bytes(1 << 20))
    victim = start(site, write, released=False)
    return Incident(site, victim, victim.release)


def dropped(site: Site, vers: str = "4.1", options: str = "hard", tasks: int = 1) -> Incident:
    make_pages()
    site.mount(vers, options)
    gate = os.eventfd(0)

    def crowd() -> None:
        threading.stack_size(256 << 10)
        go = threading.Event()

        def join_in(n: int) -> None:
            go.wait()
            repeat(lambda _: read_page(site, n) if n % 2 else os.statvfs(site.point), EASY_PACE_S)

        for n in range(tasks - 1):
            threading.Thread(target=join_in, args=[n]).start()
        threading.Thread(target=repeat, args=[partial(read_page, site), EASY_PACE_S]).start()
        os.eventfd_read(gate)
        go.set()
        signal.pause()

    def begin() -> None:
        site.drop()
        os.eventfd_write(gate, 1)

    return Incident(site, start(site, crowd), begin)


def dropped_while_writing(site: Site) -> Incident:
    """Looks like an MTU black hole, but large segments got through before."""
    site.mount("4.1")

    def write(_: int) -> None:
        os.pwrite(fd, bytes(1 << 16), 0)

    fd = os.open(site.point / f"large{site.number}", os.O_CREAT | os.O_WRONLY | os.O_SYNC)
    write(0)
    victim = start(site, partial(repeat, write, EASY_PACE_S))
    os.close(fd)
    return Incident(site, victim, site.drop)


def one_connection_dropped(site: Site, tasks: int = 3) -> Incident:
    site.mount("4.1", "nconnect=4")
    for _ in range(8):  # Each connects at its first call.
        os.statvfs(site.point)
    port = site.local_ports()[-1]

    def begin() -> None:
        site.drop(f"tcp sport {port}")
        # Every task would end up waiting on the dead one, so new ones keep coming.
        if tasks > 1:
            start(site, keep_visiting)

    def keep_visiting() -> None:
        # The victim must come first: Linux 7.3 sends nothing more where an RPC is stuck.
        time.sleep(4 * EASY_PACE_S)
        repeat(
            lambda _: threading.Thread(target=os.statvfs, args=[site.point]).start(),
            2 * EASY_PACE_S,
        )

    work = partial(together, tasks, lambda _: os.statvfs(site.point), EASY_PACE_S)
    return Incident(site, start(site, work), begin)


def start_nfsd(grace_s: int) -> None:
    sh("rpc.nfsd", "--lease-time", "15", "--grace-time", str(grace_s), "8")


def end_grace() -> None:
    for switch in "nfsd/v4_end_grace", "lockd/nlm_end_grace":
        Path("/proc/fs", switch).write_text("Y")


def nothing_listening(site: Site, vers: str = "4.1") -> Incident:
    """This and `restart` stop the server for every site."""
    site.mount(vers)

    def stop() -> None:
        if Path("/proc/fs/nfsd/threads").read_text().strip() != "0":
            sh("rpc.nfsd", "0")
            site.undo.callback(end_grace)
            site.undo.callback(start_nfsd, 10)

    return Incident(site, web_worker(site), stop)


def restart(site: Site, absent: Site) -> Incident:
    """A client that never comes back makes the grace period run its whole length."""
    site.mount("4.1")
    absent.mount("4.1")

    def begin() -> None:
        absent.drop()
        sh("rpc.nfsd", "0")
        start_nfsd(60)
        site.undo.callback(end_grace)

    return Incident(site, web_worker(site), begin)


def same_name(site: Site, twin: Site, vers: str = "4.1") -> Incident:
    twin.mount(vers, name=site.client)
    site.mount(vers)
    rival = web_worker(twin, 5 * QUICK_PACE_S, released=False)
    return Incident(site, web_worker(site, 5 * QUICK_PACE_S), rival.release)


def stopped_ganesha(site: Site, writes: bool = False) -> Incident:
    """A writer then fills the server's TCP window."""
    disk, site.port = Disk(site.number), 3000 + site.number
    make_pages(disk.path)
    for directory in "/run/ganesha", "/var/lib/nfs/ganesha":
        Path(directory).mkdir(exist_ok=True)
    settings = Path(f"/run/ganesha{site.number}.conf")
    settings.write_text(f"""
        NFS_CORE_PARAM {{ NFS_Port = {site.port}; Protocols = 4; Enable_UDP = false;
                          Enable_NLM = false; Enable_RQUOTA = false; }}
        NFSV4 {{ Graceless = true; }}
        EXPORT {{ Export_Id = 1; Path = {disk.path}; Pseudo = /; Access_Type = RW;
                  Squash = No_Root_Squash; SecType = sys; FSAL {{ Name = VFS; }} }}
    """)
    ganesha = site.start("ganesha.nfsd", "-F", "-f", settings, "-L", f"{settings}.log")
    until("Ganesha", partial(listens, ganesha.pid, site.port))
    site.mount("4.1", f"port={site.port}")

    def write() -> None:
        fd = os.open(site.point / "log", os.O_CREAT | os.O_WRONLY | os.O_SYNC)
        os.eventfd_read(stopped)
        os.write(fd, bytes(8 << 20))

    def stop() -> None:
        ganesha.send_signal(signal.SIGSTOP)
        os.eventfd_write(stopped, 1)

    stopped = os.eventfd(0)
    return Incident(site, start(site, write) if writes else web_worker(site), stop)


def stunnel(
    port: int, service: str, run: Callable[..., subprocess.Popen[bytes]]
) -> subprocess.Popen[bytes]:
    key, settings = Path("/run/stunnel.key"), Path(f"/run/stunnel{port}.conf")
    key.write_text(f"lab:{'0' * 32}\n")
    key.chmod(0o600)
    settings.write_text(f"foreground=yes\npid=\n[nfs]\nPSKsecrets={key}\n{service}\n")
    process = run("stunnel4", settings)
    until("stunnel", partial(listens, process.pid, port))
    return process


def serve_tls(port: int, run: Callable[..., subprocess.Popen[bytes]]) -> None:
    stunnel(port, f"accept={port}\nconnect=127.0.0.1:2049", run)


def behind_stunnel(
    site: Site, serve: Callable[[int], object] | None = None
) -> subprocess.Popen[bytes]:
    """Mounts 127.0.0.1 as EFS's helper does, and returns the client's proxy."""
    site.port, tls_port = 20048 + site.number, 12048 + site.number
    (serve or partial(serve_tls, run=site.start))(tls_port)
    service = f"client=yes\naccept=127.0.0.1:{site.port}\nconnect={site.server}:{tls_port}"
    proxy = stunnel(site.port, service, partial(site.start, on_client=True))
    Path("/run/efs").mkdir(exist_ok=True)
    Path(f"/run/efs/fs-{site.number:08x}.mnt.{site.point.name}.{site.port}").touch()
    site.mount("4.1", f"port={site.port}", "noresvport", server="127.0.0.1")
    return proxy


def proxy_signalled(site: Site, number: signal.Signals) -> Incident:
    proxy = behind_stunnel(site)
    return Incident(site, web_worker(site), partial(proxy.send_signal, number))


def proxy_cut_off(site: Site) -> Incident:
    behind_stunnel(site)
    return Incident(site, web_worker(site), site.drop)


def proxy_at_a_distance(site: Site, ms: float) -> Incident:
    site.delay(ms)
    behind_stunnel(site)
    victim = web_worker(site, QUICK_PACE_S, released=False)
    return Incident(site, victim, victim.release)


def stuck_gssd(site: Site) -> Incident:
    """It holds up every other NFSv4 mount that is being made, so set it up last."""
    sh("modprobe", "rpcsec_gss_krb5")
    pipes = Path(f"/run/pipes{site.number}")
    site.start("mount", "--mkdir", "-t", "rpc_pipefs", "pipes", pipes, on_client=True).wait()
    gssd = site.start("rpc.gssd", "-f", "-p", pipes, on_client=True)

    def has_its_pipe() -> bool:
        with contextlib.suppress(OSError):
            return any(
                fd.readlink().name == "gssd" for fd in Path(f"/proc/{gssd.pid}/fd").iterdir()
            )
        return False

    until("rpc.gssd", has_its_pipe)
    command, site.is_mounting = site.mount_command("4.1", "sec=krb5"), True

    def mount() -> None:
        enter(Path("/run/netns", site.client))
        os.execvp(command[0], command)

    victim = start(site, mount, released=False)

    def begin() -> None:
        gssd.send_signal(signal.SIGSTOP)
        victim.release()

    return Incident(site, victim, begin)
