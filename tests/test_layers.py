import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import nbshake

LAYERS = [
    *("_typing", "_diagnostics", "_warnings", "_validation", "_progress", "_numba", "_result"),
    *("_data", "_balancing", "_folds", "_metrics", "_cross_validation", "_ensemble", "_shift", "_shakeup"),
    *("_commands", "_reporting", "_widgets", "_ipython", "__init__"),
]
ALLOWED_REVERSE_IMPORT = ("nbshake._result", "nbshake._widgets.presenter")
PACKAGE_DIRECTORY = Path(nbshake.__file__).parent
PATH_BY_MODULE = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}


def iterate_executed_nodes(node):
    """Like `ast.walk`, but skip `if TYPE_CHECKING:` blocks."""
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from iterate_executed_nodes(child)


def list_imports(module):
    names = []
    for node in iterate_executed_nodes(ast.parse(PATH_BY_MODULE[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            members = [f"{node.module}.{alias.name}" for alias in node.names]
            names += [member if member in PATH_BY_MODULE else node.module for member in members]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return names


def get_layer_index(module):
    return LAYERS.index(f"{module}.__init__".split(".")[1])


@pytest.fixture(scope="module")
def imports():
    return [(module, name) for module in PATH_BY_MODULE for name in list_imports(module)]


def test_only_result_imports_a_later_layer(imports):
    reverse_imports = [
        (module, name)
        for module, name in imports
        if name in PATH_BY_MODULE and get_layer_index(name) > get_layer_index(module)
    ]
    assert reverse_imports == [ALLOWED_REVERSE_IMPORT]


def test_import_graph_has_no_cycle(imports):
    sorter = TopologicalSorter(dict.fromkeys(PATH_BY_MODULE, ()))
    for module, name in imports:
        if name in PATH_BY_MODULE and (module, name) != ALLOWED_REVERSE_IMPORT:
            sorter.add(module, name)
    assert set(sorter.static_order()) == set(PATH_BY_MODULE)


def test_only_notebook_layers_import_notebook_libraries(imports):
    modules = [module for module, name in imports if name.split(".")[0] in ("IPython", "ipywidgets", "bqplot")]
    assert {LAYERS[get_layer_index(module)] for module in modules} <= {"_widgets", "_ipython"}


def test_heavy_libraries_load_on_first_use():
    program = """
import sys, IPython, pandas as pd
IPython.InteractiveShell.instance().run_line_magic("load_ext", "nbshake")
assert not {"numba", "sklearn", "matplotlib"} & set(sys.modules)
import nbshake
data = pd.DataFrame({"y": [0, 1] * 20, "p": range(40)})
repr(nbshake.make_folds(data, stratify="y"))
nbshake.simulate(data, truth="y", pred="p", metric="auc").summary()
print({"sklearn", "matplotlib", "ipywidgets", "bqplot"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_getattr_loads_every_public_name():
    assert all(callable(getattr(nbshake, name)) for name in dir(nbshake))
    assert not hasattr(nbshake, "other")
