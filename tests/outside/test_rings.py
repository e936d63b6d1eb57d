"""No ring of imports among the Rust modules of one folder.

A module stands for all that is inside it, and may use what the modules above it define.
"""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

Module = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]*|r#".*?"#|'\\?"'|"(?:\\.|[^"\\])*"|#\[cfg\(test\)\]\s*[^\n;]*mod \w+ \{.*""", re.S
)
USE = re.compile(r"\buse\s+([^;]+);")


def used_names(tree: str) -> Iterator[tuple[str, Module]]:
    """Each name that a `use` brings in, with its path."""
    groups: list[Module] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        spelled, _, alias = text.strip().partition(" as ")
        path = groups[-1] + tuple(filter(None, spelled.split("::")))
        if mark == "{":
            groups.append(path)
        elif spelled:
            path = path[:-1] if spelled == "self" else path
            yield alias or path[-1], path
        if mark == "}":
            groups.pop()


class Crate:
    def __init__(self, source: Path) -> None:
        self.names: dict[Module, dict[str, Module]] = {}
        self.paths: dict[Module, list[Module]] = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            if "tests" in parts:
                continue
            module = parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts
            code = NOT_CODE.sub("", file.read_text())
            used = [name for tree in USE.findall(code) for name in used_names(tree)]
            inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", code))
            self.names[module] = dict(used)
            self.paths[module] = [path for _, path in used] + [tuple(p.split("::")) for p in inline]

    def home(self, module: Module, path: Module) -> Module:
        """The module that defines what `path` names, however often it was exported again."""
        for at, part in enumerate(path):
            if part in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[part]
            elif (*module, part) in self.names:
                module = (*module, part)
            elif at > 0 and part in self.names[module]:
                return self.home(module, self.names[module][part])
            else:
                break
        return module

    def rings(self) -> Iterator[str]:
        needs: dict[str, set[str]] = {}
        for module, paths in self.paths.items():
            for home in (self.home(module, path) for path in paths):
                depths = range(1, 1 + min(len(module), len(home)))
                if depth := next((d for d in depths if module[:d] != home[:d]), None):
                    needs.setdefault("::".join(module[:depth]), set()).add("::".join(home[:depth]))
        while True:
            try:
                TopologicalSorter(needs).prepare()
                return
            except CycleError as error:
                ring = error.args[1][::-1]
                needs[ring[0]].remove(ring[1])
                yield " -> ".join(ring)


def test_a_ring_is_found_through_folders_and_exports(tmp_path: Path) -> None:
    (tmp_path / "b").mkdir()
    for name, code in {
        "lib": "pub use a::{self as first, A};",
        "a": "use crate::{Root, b::{inner::B}};",
        "b/mod": "use crate::c; // crate::a",
        "b/inner": "use super::*;",
        "c": 'const TEXT: &str = "crate::A";',
    }.items():
        (tmp_path / f"{name}.rs").write_text(code)
    assert not list(Crate(tmp_path).rings())
    (tmp_path / "c.rs").write_text("fn new() -> crate::A {}")
    [ring] = Crate(tmp_path).rings()
    assert "a -> b" in ring and "b -> c" in ring and "c -> a" in ring


def test_no_crate_has_a_ring() -> None:
    sources = [*ROOT.glob("*/src"), *ROOT.glob("crates/*/src")]
    assert ROOT / "router/src" in sources
    rings = [f"{path.parent.name}: {ring}" for path in sources for ring in Crate(path).rings()]
    assert not rings, "\n".join(rings)
