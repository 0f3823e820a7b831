"""The modules import only what docs/architecture.md allows them, and never in a circle."""

import graphlib
import re

from stalls.programs import PROJECT

SOURCE = PROJECT / "src"
# Crates that belong to one module.
CONFINED = {"clap", "libbpf_rs", "blazesym"}


def module_of(path):
    parts = path.relative_to(SOURCE).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


FILES = {
    module_of(path): re.sub(r"//.*", "", path.read_text()).split("#[cfg(test)]\nmod tests {")[0]
    for path in SOURCE.rglob("*.rs")
    if not any(part.endswith(("tests", "tests.rs")) for part in path.relative_to(SOURCE).parts)
}


def paths_in(tree):
    """`a::{b, c::d}` gives a::b and a::c::d."""
    while inner := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = ",".join(inner[1] + item.strip() for item in inner[2].split(",") if item.strip())
        tree = tree[: inner.start()] + items + tree[inner.end() :]
    return [item.split()[0].removesuffix("::self").split("::") for item in tree.split(",")]


def uses(module, pattern):
    trees = re.findall(rf"^\s*{pattern}use ([^;]*);", FILES[module], re.MULTILINE)
    return [path for tree in trees for path in paths_in(tree)]


def resolve(module, path):
    """The module that defines what the path names, or None for another crate's."""
    if path[0] not in ("crate", "super") and (*module, path[0]) not in FILES:
        return None
    for name in path:
        if name in ("crate", "super"):
            module = module[:-1] if name == "super" else ()
        elif (*module, name) in FILES:
            module = (*module, name)
        else:
            passed_on = [each for each in uses(module, "pub ") if each[-1] in (name, "*")]
            return resolve(module, passed_on[0]) if passed_on else module
    return module


def imports(module):
    """What it names outside its `pub use` lines, which only pass names on."""
    code = re.sub(r"^\s*(pub )?use [^;]*;", "", FILES[module], flags=re.MULTILINE)
    children = [child[-1] for child in FILES if child[:-1] == module and child]
    starts = "|".join(["crate", "super", *children])
    inline = re.findall(rf"(?<![\w:])(?:{starts})(?:::\w+)+", code)
    paths = uses(module, "") + [path.split("::") for path in inline]
    return {resolve(module, path) for path in paths} - {None, module}


def test_each_module_imports_only_what_its_row_allows():
    manual = (PROJECT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(\w+)(?:/|\.rs)` \|[^|]*\|([^|]*)\|$", manual, re.MULTILINE)
    allowed = {name: set(re.findall(r"`(\w+)`", cell)) for name, cell in rows}
    used = {}
    for module in FILES.keys() - {(), ("main",)}:
        crates = {name for name in CONFINED if re.search(rf"\b{name}::", FILES[module])}
        others = {target[0] for target in imports(module) if target} - {module[0]}
        used.setdefault(module[0], set()).update(crates | others)
    assert used == allowed
    graphlib.TopologicalSorter(allowed).prepare()


def test_no_files_import_each_other():
    graph = {module: imports(module) for module in FILES}
    assert ("recorder", "history") in graph["recorder", "session"]
    graphlib.TopologicalSorter(graph).prepare()
