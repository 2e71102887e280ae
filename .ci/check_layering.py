"""Checks that the code keeps to the layout that docs/architecture.md describes.

Each folder's CMakeLists.txt gives its public headers, and its subfolders from the lowest up.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FOLDERS = ["runtime", "ops", "pserver", "trainer", "fleet", "deploy"]
GRPC_HOMES = [Path("pserver/net/rpc"), Path("deploy/serving")]
FRONTS = [Path("deploy/cli"), Path("deploy/python")]
UMBRELLA = Path("fleet/flotilla.h")


@dataclass
class Layout:
    public_headers: set[Path]
    layers: list[Path]


def cmake_list(text: str, keyword: str) -> list[str]:
    found = re.search(rf"\b{keyword}\s+([a-z0-9_/.\s]*)", re.sub("#.*", "", text))
    return found[1].split() if found else []


def read_layout(root: Path) -> Layout:
    layout = Layout(set(), [])
    for folder in FOLDERS:
        text = (root / folder / "CMakeLists.txt").read_text()
        layout.public_headers |= {Path(folder, name) for name in cmake_list(text, "PUBLIC_HEADERS")}
        layout.layers += [Path(folder, name) for name in cmake_list(text, "SUBFOLDERS")]
    return layout


def includes_of(file: Path) -> list[str]:
    """Returns each with its quotes or angle brackets."""
    return re.findall(r'^#include\s+(["<].*?[">])', file.read_text(), re.MULTILINE)


def own_header(include: str) -> Path | None:
    """Returns the path of one of the project's own headers, unless it is generated."""
    found = re.fullmatch(r'["<]flotilla/(?!proto/|generated/)(.*)[">]', include)
    if not found:
        return None
    return UMBRELLA if found[1] == UMBRELLA.name else Path(found[1])


def include_fault(file: Path, include: str, layout: Layout) -> str | None:
    header = own_header(include)
    front = next((front for front in FRONTS if file.is_relative_to(front)), None)
    if include.startswith('"') and not include.startswith('"flotilla/'):
        return "its path must start with flotilla/"
    if include.startswith("<grpc") and file.parent not in GRPC_HOMES:
        return f"only {' and '.join(map(str, GRPC_HOMES))} may know gRPC"
    if header is None:
        if file in layout.public_headers and re.search("[./]", include):
            return "a public header may include no other library"
        if front and include.startswith('"flotilla/'):
            return "a front may include only public headers"
        return None
    if FOLDERS.index(header.parts[0]) > FOLDERS.index(file.parts[0]):
        return "it is in a higher folder"
    if header in layout.public_headers:
        return None
    if file in layout.public_headers:
        return "a public header may include only public headers"
    if front and header.parts[0] != front.parts[0]:
        return "a front may include only public headers"
    if header.parent not in layout.layers:
        return "it is in no listed subfolder"
    if layout.layers.index(header.parent) > layout.layers.index(file.parent):
        return "it is in a higher subfolder"
    return None


def reached_from(root: Path, header: Path) -> set[Path]:
    reached, unread = set(), [header]
    while unread:
        if (file := unread.pop()) not in reached and (root / file).exists():
            reached.add(file)
            unread += filter(None, map(own_header, includes_of(root / file)))
    return reached


def faults(root: Path) -> Iterator[str]:
    layout = read_layout(root)
    for header in sorted(layout.public_headers - reached_from(root, UMBRELLA)):
        yield f"{header} is listed as public, but {UMBRELLA} does not reach it"
    for folder in FOLDERS:
        for path in sorted((root / folder).rglob("*")):
            file = path.relative_to(root)
            if file.suffix not in (".h", ".cc"):
                continue
            if file not in layout.public_headers and file.parent not in layout.layers:
                yield f"{file} is neither a public header nor in a listed subfolder"
                continue
            for include in includes_of(path):
                if fault := include_fault(file, include, layout):
                    yield f"{file} includes {include}, but {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parent.parent)) or None)
