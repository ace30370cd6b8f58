"""The hashes that identify a run: of its settings, and of the source code that trains it."""

import ast
import functools
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from keras_pong.errors import PongError
from keras_pong.learners.registry import LEARNER_SPECS

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Keys of `compute_source_hashes`. The others are the learners' names.
SHARED_SOURCE, PROBE_SOURCE = "package", "probes"
_PROBE_PATTERNS = ("studies/probes.py", "analysis/**")
# Every other file counts, including one that a user adds. Presets count by the values they give.
_NON_TRAINING_PATTERNS = (
    *("cli/**", "plotting/**", "analysis/**", "recording/**", "play/**", "studies/**"),
    *("storage/**", "learners/**/presets.py", "inference/export.py", "envs/published_curves.py"),
    *("training/reporting.py", "training/diagnostics.py", "training/memory.py"),
    *("__init__.py", "__main__.py", "api.py", "lessons.py", "version.py", "errors.py"),
    *("extras.py", "interrupts.py", "user_code.py"),
)

type CodeHashes = dict[str, str]  # by component: "package", "dqn", "learner FILE.py:CLASS", ...


def compute_json_hash(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def compute_run_key(learner: str, settings: Mapping[str, Any], code: Mapping[str, str]) -> str:
    """Equal for equal training, in any study. It names the run's directory in the store."""
    return f"{learner}-{compute_json_hash({'settings': settings, 'code': code})}"


def compute_arm_key(settings: Mapping[str, Any], code: Iterable[str]) -> str:
    """Equal for runs that differ only in their seed, or in the version of their code."""
    return compute_json_hash({"settings": {**settings, "seed": None}, "code": sorted(code)})


def compute_source_hashes() -> CodeHashes:
    """Hashes of the package's files as they are on disk, without comments and docstrings."""
    learner_patterns = {
        name: "/".join([*spec.class_path.split(".")[1:-1], "**"])
        for name, spec in LEARNER_SPECS.items()
    }
    groups: dict[str, dict[str, str]] = {
        name: {} for name in (SHARED_SOURCE, PROBE_SOURCE, *learner_patterns)
    }
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        relative = path.relative_to(PACKAGE_DIRECTORY)
        if not all(part.isidentifier() for part in relative.with_suffix("").parts):
            continue  # not importable, such as an editor's backup
        if any(map(relative.full_match, _PROBE_PATTERNS)):
            group = PROBE_SOURCE
        elif any(map(relative.full_match, _NON_TRAINING_PATTERNS)):
            continue
        else:
            names = (n for n, pattern in learner_patterns.items() if relative.full_match(pattern))
            group = next(names, SHARED_SOURCE)
        try:
            groups[group][relative.as_posix()] = _compute_syntax_hash(path.read_bytes())
        except SyntaxError as error:
            raise PongError(f"{path}, line {error.lineno}: {error.msg}") from None
    return {name: compute_json_hash(file_hashes) for name, file_hashes in groups.items()}


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


@functools.cache
def _compute_syntax_hash(source: bytes) -> str:
    return compute_json_hash(ast.unparse(_DocstringRemover().visit(ast.parse(source))))
