#!/usr/bin/env python3
"""Adds to a wheel the licences of the libraries that go into it, from their Debian packages.

Usage: add_licences.py WHEEL MODULE PACKAGE...
The packages are those of MODULE's shared libraries, and the named ones, whose headers were compiled in.
"""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path


def packages_of(module: str) -> set[str]:
    libraries = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", module], text=True))
    # /lib and /usr/lib are one folder, and dpkg knows a file by only one of its paths.
    patterns = ["/".join(["*", *Path(library).resolve().parts[-2:]]) for library in libraries]
    # It fails for Gyre's own libraries, and still names the others.
    found = subprocess.run(["dpkg-query", "--search", *patterns], capture_output=True, text=True).stdout
    return {line.partition(":")[0] for line in found.splitlines()}


def licence_texts(packages: set[str]) -> dict[str, bytes]:
    texts = {}
    for package in sorted(packages):
        notice = Path("/usr/share/doc", package, "copyright")
        if not notice.exists():
            print(f"{notice} is missing, so the wheel lacks that licence", file=sys.stderr)
            continue
        texts[package] = notice.read_bytes()
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", notice.read_text(errors="replace")):
            if (common := Path("/usr/share/common-licenses", name)).exists():
                texts[f"common-licenses/{name}"] = common.read_bytes()
    own = importlib.metadata.files("nanobind") or []
    return texts | {"nanobind": next(file for file in own if file.name == "LICENSE").read_binary()}


def main(wheel: str, module: str, *packages: str) -> None:
    if shutil.which("dpkg-query") is None:
        print("This system has no dpkg, so add the libraries' licences before you pass the wheel on.", file=sys.stderr)
        return
    folder = "-".join(Path(wheel).name.split("-")[:2]) + ".dist-info/licenses/libraries"
    with zipfile.ZipFile(wheel, "a") as archive:
        for name, text in licence_texts(packages_of(module) | set(packages)).items():
            archive.writestr(f"{folder}/{name}", text)


if __name__ == "__main__":
    main(*sys.argv[1:])
