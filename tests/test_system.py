"""Available memory, under simulated cgroup files."""

from types import SimpleNamespace

import pytest

from keras_pong import system

V2_FILES = {
    "memory.max": "1000\n",
    "memory.current": "700\n",
    "memory.stat": "anon 5\ninactive_file 50\n",
}
V1_FILES = {
    "memory/memory.limit_in_bytes": "1000\n",
    "memory/memory.usage_in_bytes": "600\n",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 20\n",
}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 5000),
        (V2_FILES, 350),
        (V2_FILES | {"memory.max": "max\n"}, 5000),
        (V1_FILES, 420),
        (V1_FILES | {"memory/memory.limit_in_bytes": "9223372036854771712\n"}, 5000),
    ],
    ids=["no cgroup", "v2", "v2 unlimited", "v1", "v1 unlimited"],
)
def test_available_memory(files, expected, tmp_path, monkeypatch):
    (tmp_path / "memory").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(system, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=5000))
    assert system.get_available_memory() == expected
