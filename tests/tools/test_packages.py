"""What scripts/package built, and the check of licences."""

import gzip
import runpy
import subprocess

from stalls.programs import PROJECT

DIST = PROJECT / "target/dist"


def output(*argv, **options):
    return subprocess.check_output(argv, text=True, **options)


def test_both_packages_carry_the_same_files_and_the_sums_hold(tmp_path):
    output("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=DIST)
    (deb,), (rpm,) = DIST.glob("*_amd64.deb"), DIST.glob("*.x86_64.rpm")
    output("dpkg-deb", "--extract", deb, tmp_path)
    in_deb = {f"/{path.relative_to(tmp_path)}" for path in tmp_path.rglob("*") if path.is_file()}
    in_rpm = output("rpm", "--dbpath", tmp_path / "db", "-qlp", rpm).replace(
        "site-functions", "vendor-completions"
    )
    assert in_deb <= set(in_rpm.splitlines())
    assert "INTERP" not in output("readelf", "-l", tmp_path / "usr/bin/offwake-nfs")

    share = tmp_path / "usr/share"
    assert rb"\-\-exec\-timeout" in gzip.decompress(
        (share / "man/man1/offwake-nfs-watch.1.gz").read_bytes()
    )
    script = f"""
        source {share}/bash-completion/completions/offwake-nfs
        COMP_WORDS=(offwake-nfs top --nf) COMP_CWORD=2
        $(complete -p offwake-nfs | grep -o "_offw[^ ]*") offwake-nfs --nf top
        echo $COMPREPLY
    """
    assert output("bash", "-c", script) == "--nfsd\n"
    assert "inferno" in (share / "doc/offwake-nfs/THIRD-PARTY").read_text()


def test_licence_expressions():
    is_allowed = runpy.run_path(PROJECT / "scripts/licences")["is_allowed"]
    allowed = {"MIT", "Zlib"}
    for expression in "MIT", "GPL-3.0 OR MIT", "MIT/GPL-2.0", "(MIT OR GPL-2.0) AND Zlib":
        assert is_allowed(expression, allowed)
    for expression in (
        "GPL-3.0",
        "MIT AND GPL-3.0",
        "(MIT OR Zlib) AND (GPL-2.0 OR BSL-1.0)",
        "none",
    ):
        assert not is_allowed(expression, allowed)
