"""The package's dependency rules, checked on its syntax trees."""

import ast
import graphlib
import subprocess
import sys
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import pytest

import keras_pong

ROOT = Path(keras_pong.__file__).parents[1]
LAYERS = [  # from the bottom up
    {"config", "errors", "extras", "interrupts", "system", "user_code", "version"},
    {"envs"},
    {"backend"},
    {"core"},
    {"learners"},
    {"storage"},
    {"inference"},
    {"training"},
    {"plotting", "analysis", "recording", "play"},
    {"api", "lessons", "studies"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
LEVELS = {package: level for level, packages in enumerate(LAYERS) for package in packages}
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "keras_pong").rglob("*.py"))
}
TREES = {module: ast.parse(path.read_bytes()) for module, path in PATHS.items()}


class Import(NamedTuple):
    source: str
    target: str
    is_type_only: bool


def find_imports(module, node, is_type_only=False):
    """Every import below `node`, including those inside functions."""
    if isinstance(node, ast.Import):
        yield from (Import(module, alias.name, is_type_only) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parent = module if PATHS[module].stem == "__init__" else module.rpartition(".")[0]
        base = resolve_name("." * node.level + (node.module or ""), parent)
        for name in (f"{base}.{alias.name}" for alias in node.names):
            yield Import(module, name if name in PATHS else base, is_type_only)
    is_guard = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in ast.iter_child_nodes(node):
        yield from find_imports(module, child, is_type_only or (is_guard and child in node.body))


def get_package(module):
    return [*module.split("."), "__init__"][1]


def find_cycle(edges):
    graph = defaultdict(set)
    for source, target in edges:
        if source != target:
            graph[source].add(target)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def find_importers(*libraries):
    return {each.source for each in IMPORTS if each.target.partition(".")[0] in libraries}


def find_name_comparisons(tree, name):
    """The lines that compare an attribute `name` with a string literal."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.Match):
            operands = [node.subject, *(case.pattern for case in node.cases)]
        else:
            continue
        if any(getattr(each, "attr", None) == name for each in operands) and any(
            map(is_literal, operands)
        ):
            yield node.lineno


def is_literal(node):
    """Whether `node` is a string, or a collection or pattern that has one."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set | ast.pattern):
        return any(map(is_literal, ast.iter_child_nodes(node)))
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


IMPORTS = [each for module, tree in TREES.items() for each in find_imports(module, tree)]
INTERNAL_IMPORTS = [each for each in IMPORTS if each.target in PATHS]
RUNTIME_EDGES = [(each.source, each.target) for each in INTERNAL_IMPORTS if not each.is_type_only]


def test_every_package_has_a_layer():
    assert set(map(get_package, PATHS)) == set(LEVELS)


def test_every_internal_import_exists():
    assert {each.target for each in IMPORTS if each.target.startswith("keras_pong.")} <= set(PATHS)


def test_imports_point_downward():
    upward = [
        each
        for each in INTERNAL_IMPORTS
        if LEVELS[get_package(each.target)] > LEVELS[get_package(each.source)]
    ]
    assert upward == []


def test_no_cycle_between_modules():
    assert find_cycle(RUNTIME_EDGES) is None


def test_no_cycle_between_packages():
    assert find_cycle(map(get_package, edge) for edge in RUNTIME_EDGES) is None


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        *((package, {"training"}) for package in ("plotting", "analysis", "recording", "play")),
        ("backend", {"envs"}),
    ],
)
def test_forbidden_dependencies(package, forbidden):
    imports = [each for each in INTERNAL_IMPORTS if get_package(each.source) == package]
    assert [each for each in imports if get_package(each.target) in forbidden] == []


def test_only_backend_imports_tensorflow_or_jax():
    assert set(map(get_package, find_importers("tensorflow", "jax"))) == {"backend"}


def test_envs_do_not_import_keras():
    packages = set(map(get_package, find_importers("keras")))
    assert min(packages, key=LEVELS.get) == "backend"


@pytest.mark.parametrize(("name", "owner"), [("env", "envs"), ("learner", "learners")])
def test_names_are_compared_only_by_their_package(name, owner):
    comparisons = [
        f"{module}:{line}"
        for module, tree in TREES.items()
        for line in find_name_comparisons(tree, name)
        if get_package(module) != owner
    ]
    assert comparisons == []


def test_checks_detect_violations():
    source = (
        "a.env == 'sim'\na.env == b.env\na.env in ('x',)\nmatch a.env:\n    case 'x' | 'y': pass"
    )
    assert sorted(find_name_comparisons(ast.parse(source), "env")) == [1, 3, 4]
    assert set(find_cycle(["ab", "bc", "ca", "cd"])) == set("abc")
    tree = ast.parse("if TYPE_CHECKING:\n    import a\ndef f():\n    from . import errors")
    imports = [each[1:] for each in find_imports("keras_pong.api", tree)]
    assert imports == [("a", True), ("keras_pong.errors", False)]


@pytest.mark.slow
def test_simulator_does_not_load_a_backend():
    script = (
        "import sys, gymnasium, keras_pong\n"
        "env = gymnasium.make('KerasPong/Pong-v0')\n"
        "env.reset()\n"
        "print(env.step(0)[0].shape, sorted({'keras', 'tensorflow', 'jax'} & set(sys.modules)))"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == "(400, 400, 3) []\n", process.stderr
