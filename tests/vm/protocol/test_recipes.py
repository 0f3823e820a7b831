"""Every recipe in the manual finds something."""

import fcntl
import tempfile
from pathlib import Path

from stalls.harness import Tracer, sh
from stalls.programs import PROJECT, TOOL
from support import examples


def test_recipes(lab, housework, undo):
    (shared,) = lab.mount("shared")
    lab.open_on_server(shared)  # Or the client may get a delegation, and lock by itself.
    lab.slow_network(30)
    recipes = examples(PROJECT / "docs/recipes.md")
    assert len(recipes) == 8
    tracers = []
    for recipe in recipes:
        # Without its duration, so that one round of work serves them all.
        command = recipe.replace("sudo offwake-nfs", TOOL).replace(" 10", "")
        tracers.append(Tracer(["bash", "-o", "pipefail", "-c", command]))
        undo.callback(tracers[-1].process.kill)
    housework(Path(tempfile.mkdtemp(dir=shared.parent)))
    with shared.open("rb+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
    sh("pkill", "--signal", "INT", "--exact", "offwake-nfs")
    for recipe, tracer in zip(recipes, tracers, strict=True):
        assert tracer.wait() == 0, (recipe, tracer.stderr)
        assert b"/nfs" in tracer.stdout or b"PUTFH" in tracer.stdout, (recipe, tracer.stdout)
