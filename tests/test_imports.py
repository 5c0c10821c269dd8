"""Imports point one way, only `engine` knows Detectron2, and a file's name has one meaning."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
PACKAGE = "wdc_sparsercnn"
LAYERS = [
    *("__init__", "errors", "files", "user_code", "runtime", "weights", "ops", "structures", "geo", "imagery", "data"),
    *("evaluation", "modeling", "outputs", "inference", "export", "visualization", "engine", "experiments"),
    *("cli", "__main__"),
]
# The top package imports these only when they are asked for.
PUBLIC_NAMES = {f"{PACKAGE}.{name}": f"{PACKAGE}.inference.detector" for name in ("Detector", "Detections")}
FILES = {
    ".".join(file.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (REPOSITORY / PACKAGE).rglob("*.py")
}


def imports_of(module):
    """The modules that it names, also inside functions."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if name in FILES else PUBLIC_NAMES.get(name, node.module)


def layer_of(module):
    return [*module.split("."), "__init__"][1]


IMPORTS = {module: set() if module == PACKAGE else set(imports_of(module)) for module in FILES}


def test_only_engine_imports_detectron2():
    users = {module for module, names in IMPORTS.items() if any(x.split(".")[0] == "detectron2" for x in names)}
    assert set(map(layer_of, users)) == {"engine"}


def test_no_layer_imports_a_higher_one():
    assert set(map(layer_of, FILES)) <= set(LAYERS)
    rank = {module: LAYERS.index(layer_of(module)) for module in FILES}
    assert [(a, b) for a, names in IMPORTS.items() for b in names & rank.keys() if rank[a] < rank[b]] == []


def test_no_modules_import_each_other_in_a_cycle():
    order = TopologicalSorter({module: names & FILES.keys() for module, names in IMPORTS.items()}).static_order()
    assert set(order) == set(FILES)  # a cycle raises an error that spells it out


def test_no_file_name_has_two_meanings():
    """A verb is named for what it runs, a kernel for its operator, and `data.coco` is a public path to the reader."""
    alike = ("cli.", "ops.cuda.", "data.coco")
    names = Counter(file.name for module, file in FILES.items() if not module.partition(".")[2].startswith(alike))
    assert [name for name, count in names.items() if count > 1] == ["__init__.py"]
