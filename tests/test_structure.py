"""The rules that keep the source's structure, beside the layers that import-linter checks."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import credo
from credo.families.registry import FAMILIES

ROOT = Path(credo.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in ROOT.rglob("*.py")
}


def nodes(module, kind):
    return [node for node in ast.walk(TREES[module]) if isinstance(node, kind)]


def imports(module):
    """Wherever they stand: at the top, in a function, or only for type checking."""
    found = {alias.name for node in nodes(module, ast.Import) for alias in node.names}
    for node in nodes(module, ast.ImportFrom):
        found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return found & TREES.keys()


def test_no_imports_form_a_cycle():
    order = graphlib.TopologicalSorter({module: imports(module) for module in TREES}).static_order()
    assert set(order) == TREES.keys()


def test_no_module_of_ours_is_imported_by_a_string():
    """That would hide it from the test for cycles."""
    for module in TREES:
        calls = [node for node in nodes(module, ast.Call) if "import" in ast.unparse(node.func)]
        named = [a.value for call in calls for a in call.args[:1] if isinstance(a, ast.Constant)]
        assert not [name for name in named if name.startswith("credo")], module


def test_a_class_name_means_one_thing():
    names = Counter(node.name for module in TREES for node in nodes(module, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_folder_is_crowded():
    sizes = Counter(module.rpartition(".")[0] for module in TREES if "__init__" not in module)
    assert {folder: size for folder, size in sizes.items() if size > 27} == {}


def test_only_the_families_know_one_from_another():
    shared = {"base", "kernel", "links", "outcome", "registry", "custom"}
    for module in (name for name in TREES if not name.startswith("credo.families")):
        used = {name for name in imports(module) if name.startswith("credo.families.")}
        assert {name.rpartition(".")[2] for name in used} <= shared, module
        if module.startswith(("credo.regression", "credo.analysis", "credo.adapters")):
            compared = [each for node in nodes(module, ast.Compare) for each in ast.walk(node)]
            texts = {each.value for each in compared if isinstance(each, ast.Constant)}
            assert not texts & {*FAMILIES, "sigma"}, module
