"""Holds the tree to docs/architecture.md and CONTRIBUTING.md. Each check is also shown a tree that breaks it."""

import posixpath
import re
import unittest
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARCHITECTURE = "docs/architecture.md"
HEADERS_WITHOUT_FOLDER = {"gyre.hpp": "apps", "inference.hpp": "model", "gyre.h": "model"}


def read_tree():
    files = [path for top in ("include", "src", "apps") for path in (ROOT / top).rglob("*") if path.is_file()]
    return {path.relative_to(ROOT).as_posix(): path.read_text() for path in [*files, ROOT / ARCHITECTURE]}


def folder_of(path):
    top, *rest = path.split("/")
    if top == "include":
        return HEADERS_WITHOUT_FOLDER.get(rest[-1], rest[-1]) if len(rest) < 3 else rest[1]
    return rest[0] if top == "src" else top


def allowed_uses(page):
    """For each folder of the table, itself, what it uses and what those use; and the faults of the table."""
    section = page.split("## Folders")[1].split("\n## ")[0]
    allowed, faults = {}, []
    for folder, uses in re.findall(r"^\| `(\w+)` \|.*\|([^|]*)\|$", section, re.MULTILINE):
        allowed[folder] = {folder}
        for used in re.findall(r"\w+", uses):
            if used not in allowed:
                faults.append(f"{folder} uses {used}, which is no row above it")
            allowed[folder] |= allowed.get(used, set())
    return allowed, faults


def includes_of(path, tree):
    for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', tree[path], re.MULTILINE):
        candidates = (posixpath.normpath(f"{base}/{name}") for base in (posixpath.dirname(path), "src", "include"))
        yield from [candidate for candidate in candidates if candidate in tree][:1]


def links_of(cmake):
    for arguments in re.findall(r"(?:gyre_library|target_link_libraries)\(\w+([^)]*)\)", cmake):
        yield from re.findall(r"\bgyre_(\w+)", arguments)


def direction_faults(tree):
    allowed, faults = allowed_uses(tree[ARCHITECTURE])
    folders = {path: folder_of(path) for path in tree if path != ARCHITECTURE}
    faults += [f"{folder} has a row but no files" for folder in allowed.keys() - folders.values()]
    for path, folder in folders.items():
        if folder not in allowed:
            faults.append(f"{path} is in {folder}, which has no row")
        elif path.endswith("CMakeLists.txt"):
            faults += [f"{path} links {used}" for used in links_of(tree[path]) if used not in allowed[folder]]
        else:
            for header in includes_of(path, tree):
                leaks = path.startswith("include/") and not header.startswith("include/")
                if leaks or folders[header] not in allowed[folder]:
                    faults.append(f"{path} includes {header}")
    return faults


def types_defined_twice(tree):
    """The linker would take the inline functions of one for those of the other, and say nothing."""
    places = defaultdict(set)
    for path in (path for path in tree if path.endswith((".cpp", ".hpp"))):
        scopes = []
        for line in tree[path].splitlines():
            if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
                scopes.append(opened[1] or f"({path})")
            elif line.startswith("}  // namespace"):
                scopes.pop()
            elif defined := re.match(r"(?:struct|class|enum class) (\w+)(?: final)?(?: : | \{)", line):
                places["::".join([*scopes, defined[1]])].add(path)
    return {name: sorted(paths) for name, paths in places.items() if len(paths) > 1}


def untyped_details(tree):
    """The lines outside src/core/signature that use `Signature::details` itself, and not one of its structs."""
    return [
        f"{path}:{number}"
        for path in tree
        if path.startswith(("src/", "apps/")) and not path.startswith("src/core/signature/")
        for number, line in enumerate(tree[path].splitlines(), 1)
        if re.search(r"(\.|->|Signature::)details\b(?!\()", re.sub(r'"(\\.|[^"\\])*"|//.*', "", line))
    ]


def recipe_faults(page, tree):
    """A recipe is a section "Add ...", whose table gives each file and an example in it."""
    faults = []
    for title, text in re.findall(r"^## Add an? (\w+)\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL):
        rows = re.findall(r"^\|.*\| `([^`]+)` in \[[^]]+\]\(([^)]+)\) \|$", text, re.MULTILINE)
        if not 1 <= len(rows) <= 3 or len(rows) != text.count("\n| ") - 1:
            faults.append(f"{title}: needs one to three rows, each with an example")
        faults += [f"{title}: no {word} in {path}" for word, path in rows if word not in tree.get(path, "")]
    return faults


class TreeTest(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.tree = read_tree()

    def with_text(self, path, text):
        return self.tree | {path: self.tree.get(path, "") + text}

    def test_folders_use_only_what_the_table_allows(self):
        self.assertEqual(direction_faults(self.tree), [])

    def test_each_wrong_direction_is_found(self):
        for path, text, fault in [
            ("src/core/new.cpp", '#include "gyre/layers/dense.hpp"', "includes include/gyre/layers/dense.hpp"),
            ("src/layers/new.cpp", "#include <gyre/inference.hpp>", "includes include/gyre/inference.hpp"),
            ("src/model/new.cpp", '#include "../data/readers.hpp"', "includes src/data/readers.hpp"),
            ("src/cli/new.cpp", '#include "gyre/gyre.hpp"', "includes include/gyre/gyre.hpp"),
            ("include/gyre/data/new.hpp", '#include "gyre/layers/loss.hpp"', "includes include/gyre/layers/loss.hpp"),
            ("include/gyre/core/new.hpp", '#include "core/graph/node.hpp"', "includes src/core/graph/node.hpp"),
            ("apps/gyre/new.cpp", '#include "mpi/mpi_cluster.cpp"', "includes src/mpi/mpi_cluster.cpp"),
            ("src/data/CMakeLists.txt", "target_link_libraries(gyre_data PRIVATE gyre_model)", "links model"),
            ("src/tools/new.cpp", "", "is in tools, which has no row"),
        ]:
            with self.subTest(path):
                self.assertIn(f"{path} {fault}", direction_faults(self.with_text(path, text)))

    def test_the_table_is_read_from_the_page(self):
        def faults_with(folder, uses):
            page = re.sub(rf"(?m)^(\| `{folder}` \|.*\|)[^|]*\|$", rf"\1 {uses} |", self.tree[ARCHITECTURE])
            return direction_faults(self.tree | {ARCHITECTURE: page})

        self.assertIn("src/data/CMakeLists.txt links numpy", faults_with("data", "core"))
        self.assertIn("core uses model, which is no row above it", faults_with("core", "model"))

    def test_no_folder_is_crowded(self):
        sizes = Counter(posixpath.dirname(path) for path in self.tree)
        self.assertEqual([folder for folder, size in sizes.items() if size > 32], [])

    def test_the_architecture_names_real_files(self):
        named = re.findall(r"`([\w/]+\.(?:cpp|hpp|cuh))`", self.tree[ARCHITECTURE])
        known = [f"/{path}" for path in self.tree] + [f"/{path.as_posix()}" for path in ROOT.glob("tests/*/*.cpp")]
        self.assertGreater(len(named), 20)
        self.assertEqual([name for name in named if not any(path.endswith(f"/{name}") for path in known)], [])

    def test_no_two_types_share_a_name(self):
        self.assertEqual(types_defined_twice(self.tree), {})
        again = self.with_text("src/data/new.hpp", "namespace gyre {\nstruct Tensor {\n};\n}  // namespace gyre\n")
        self.assertEqual(list(types_defined_twice(again)), ["gyre::Tensor"])

    def test_a_signatures_details_are_used_only_through_their_structs(self):
        self.assertEqual(untyped_details(self.tree), [])
        for line in [
            'signature.details["steps"] = 3;',
            'const Json* rate = context.fitted->details.find("sample_rate");',
            "const Json& all = model.signature().details;",
            'return {.details = {{"channels", 1}}};',
        ]:
            with self.subTest(line):
                self.assertEqual(untyped_details(self.with_text("src/data/new.cpp", line)), ["src/data/new.cpp:1"])

    def test_recipes_take_three_files_and_point_at_real_code(self):
        page = (ROOT / "CONTRIBUTING.md").read_text()
        self.assertEqual(re.findall(r"(?m)^## Add an? (\w+)$", page), ["op", "layer", "reader", "exporter"])
        self.assertEqual(recipe_faults(page, self.tree), [])
        self.assertEqual(len(recipe_faults(page.replace("`Highway`", "`Byway`"), self.tree)), 3)
        self.assertIn(re.search(r"```cpp\n(GYRE_UNARY[^`]*)```", page)[1], self.tree["src/core/ops/elementwise.inc"])
        for link in re.findall(r"\]\(([^)#]+)", page):
            self.assertTrue((ROOT / link).exists(), link)
