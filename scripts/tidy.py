"""Runs clang-tidy on C++ sources, quickly.

Most of its time goes to the standard headers, so the sources of a folder are checked as one unit wherever their private
names do not clash. A source that passed is skipped until it, a project header that it uses, or a setting changes.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-19"
HEADER_FOLDERS = [ROOT / "include", ROOT / "src", ROOT / "tests"]
# For sources that this build does not compile, such as an example that is a project of its own.
PLAIN_FLAGS = ("-std=c++20", *(f"-I{folder}" for folder in HEADER_FOLDERS))

Flags = tuple[str, ...]


def build_flags() -> dict[Path, Flags]:
    """The flags of each source that decide how it parses."""
    database = ROOT / "build/compile_commands.json"
    if not database.exists():
        sys.exit(f"{database} is missing; run scripts/build.sh first")
    flags: dict[Path, Flags] = {}
    for entry in json.loads(database.read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        kept = (word for word in words if word.startswith(("-I", "-D", "-isystem", "-std")))
        file = Path(entry["file"]).resolve()
        # A unity build's file only includes the real sources.
        sources = [file, *(path for path in direct_includes(file) if path.suffix == ".cpp")]
        flags |= dict.fromkeys(sources, tuple(kept))
    return flags


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE)
    candidates = (folder / name for name in names for folder in (file.parent, *HEADER_FOLDERS))
    return [path.resolve() for path in candidates if path.is_file()]


def fingerprint(source: Path, flags: Flags, version: str) -> str:
    inputs = [source]
    for file in inputs:
        inputs.extend(header for header in direct_includes(file) if header not in inputs)
    digest = hashlib.sha256(repr((version, source, flags)).replace(str(ROOT), "").encode())
    for file in (*inputs, ROOT / ".clang-tidy", Path(__file__)):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def run_tidy(sources: list[Path], flags: Flags, *options: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source}"\n' for source in sources)
        unit.flush()
        main = str(sources[0]) if len(sources) == 1 else unit.name
        command = [
            TIDY,
            "--quiet",
            f"--config-file={ROOT}/.clang-tidy",
            *options,
            main,
            "--",
            "-ferror-limit=0",
            *flags,
        ]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def units_of(sources: list[Path], flags: Flags) -> list[list[Path]]:
    """Groups of sources that parse together."""
    if len(sources) == 1:
        return [sources]
    parsed = run_tidy(sources, flags, "--checks=-*,readability-redundant-control-flow", "--warnings-as-errors=-*")
    if parsed.returncode == 0:
        return [sources]
    clashing = [s for s in sources[1:] if re.search(rf"^{re.escape(str(s))}:\S+ error:", parsed.stdout, re.MULTILINE)]
    apart = clashing or sources[len(sources) // 2 :]
    return units_of([source for source in sources if source not in apart], flags) + units_of(apart, flags)


def check(sources: list[Path], flags: Flags, marks: dict[Path, Path]) -> bool:
    passed = True
    for unit in units_of(sources, flags):
        result = run_tidy(unit, flags)
        if result.returncode == 0:
            for source in unit:
                marks[source].touch()
        else:
            passed = False
            print(result.stdout, flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="the folder that remembers what passed")
    parser.add_argument("--jobs", type=int, default=os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", os.cpu_count()))
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"], text=True)
    known_flags = build_flags()

    marks = {}
    groups: defaultdict[tuple[Path, Flags], list[Path]] = defaultdict(list)
    for source in map(Path.resolve, arguments.sources):
        flags = known_flags.get(source, PLAIN_FLAGS)
        marks[source] = arguments.cache / fingerprint(source, flags, version)
        if not marks[source].exists():
            groups[source.parent, flags].append(source)
    print(f"clang-tidy: {sum(map(len, groups.values()))} of {len(marks)} sources to check", flush=True)
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = [pool.submit(check, sources, flags, marks) for (_, flags), sources in largest_first]
    return 0 if all(result.result() for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
