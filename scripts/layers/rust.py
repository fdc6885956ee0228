"""Finds the paths that a Rust file names, in `use` items and inline."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

Segments = tuple[str, ...]

# Comments, strings and characters, any of which may hold what looks like a path or a brace.
NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\b[bc]?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\[^']*'?|[^'\\])'""", re.S
)
TOKEN = re.compile(
    r"(?P<test>\#\[cfg\(test\)\]|\#\[test\])"
    r"|\buse\s+(?P<use>[^;<]+);"
    r"|\bmod\s+(?P<module>\w+)\s*\{"
    r"|(?P<path>\w+(?:::\w+)+)"
    r"|[{};]"
)


@dataclass(frozen=True)
class Use:
    path: Segments
    """From `crate` if it is in this crate."""
    line: int
    in_test: bool


def uses(source: str, module: Segments) -> Iterator[Use]:
    """`module` is the file's own path, such as ("crate", "plan", "run")."""
    code = NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), source)
    items = (token["use"] for token in TOKEN.finditer(code) if token["use"])
    imported = {name: path for item in items for name, path in leaves(item)}
    # For each open brace: the module inside it, and whether that is test code.
    scopes = [(module, "tests" in module)]
    is_marked = False
    for token in TOKEN.finditer(code):
        here, in_test = scopes[-1][0], scopes[-1][1] or is_marked
        paths = [path for _, path in leaves(token["use"])] if token["use"] else []
        if token["path"]:
            first, *others = token["path"].split("::")
            paths.append((*imported.get(first, (first,)), *others))
        for path in paths:
            yield Use(absolute(path, here), code.count("\n", 0, token.start()) + 1, in_test)
        if token[0].endswith("{"):
            scopes.append(((*here, token["module"]) if token["module"] else here, in_test))
        elif token[0] == "}":
            scopes.pop()
        is_marked = bool(token["test"] or (is_marked and token["path"]))


def leaves(item: str) -> Iterator[tuple[str, Segments]]:
    """What a `use` item imports, each under the name that it gets."""
    groups: list[Segments] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},])", item + ","):
        spelt, _, alias = " ".join(text.split()).partition(" as ")
        path = (*groups[-1], *re.findall(r"\w+|\*", spelt))
        if mark == "{":
            groups.append(path)
        elif spelt:
            path = path[:-1] if path[-1] == "self" else path
            yield alias or path[-1], path
        if mark == "}":
            groups.pop()


def absolute(path: Segments, module: Segments) -> Segments:
    if path[0] not in ("self", "super"):
        return path
    kept = module[: len(module) - path.count("super")]
    return (*kept, *(segment for segment in path if segment not in ("self", "super")))
