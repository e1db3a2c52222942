"""Fails if folders of a crate import each other, directly or through other folders beside them.

An import through the crate's root counts for the module that the root has it from. Tests are left out.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

PATH = re.compile(r"\b(?:crate|super)(?:::\w+)*(?:::\{[^;]*\})?")


def expand(tree: str) -> Iterator[Module]:
    """The paths of a `use` tree: `a::{b, c::d}` has `a::b` and `a::c::d`."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r"\bas \w+", "", tree)) + [","]:
        if token == "{":
            prefixes.append(path)
        elif token in "},":
            if path != prefixes[-1]:
                yield path
            if token == "}":
                prefixes.pop()
            path = prefixes[-1]
        else:
            path += (token,)


def code_of(file: Path) -> str:
    return re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])


def imports(source: Path) -> Iterator[tuple[Path, Module, Module]]:
    """Each file, with its own module and one path that it names."""
    root = source / ("lib.rs" if (source / "lib.rs").exists() else "main.rs")
    exported = {path[-1]: path for tree in re.findall(r"use ([^;]*);", code_of(root)) for path in expand(tree)}
    for file in sorted(source.rglob("*.rs")):
        module = tuple(part for part in file.relative_to(source).with_suffix("").parts if part != "mod")
        if file == root or "tests" in module:
            continue
        for path in (path for tree in PATH.findall(code_of(file)) for path in expand(tree)):
            if path[0] == "super":
                path = ("crate", *module[: len(module) - path.count("super")], *path[path.count("super") :])
            if len(path) > 1:
                yield file, module, exported.get(path[1], path[1:])


def cycles(source: Path) -> Iterator[str]:
    """A line for each import that lies on a cycle."""
    edges: dict[Path, dict[Path, set[str]]] = defaultdict(lambda: defaultdict(set))
    for file, module, path in imports(source):
        depth = next((at for at, (a, b) in enumerate(zip(module, path, strict=False)) if a != b), None)
        if depth is not None:
            user, used = source.joinpath(*module[: depth + 1]), source.joinpath(*path[: depth + 1])
            if user.is_dir() and used.is_dir():
                edges[user][used].add(f"{file.relative_to(user)} ({path[-1]})")

    def reaches(start: Path, goal: Path, seen: set[Path]) -> bool:
        seen.add(start)
        return start == goal or any(reaches(to, goal, seen) for to in edges.get(start, ()) if to not in seen)

    for user, targets in edges.items():
        for used, places in targets.items():
            if reaches(used, user, set()):
                yield f"{user} imports {used.name} in {len(places)} places: {', '.join(sorted(places)[:8])}"


def main() -> int:
    found = [line for source in sorted(Path("crates").glob("*/src")) for line in cycles(source)]
    print("\n".join(found) or "no folders import each other")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
