"""Hard kills. benchmarks/crash_recovery.py does the checking; this is its quick form."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "crash_recovery.py"


@pytest.mark.slow
def test_killed_and_resumed_run_equals_uninterrupted_run():
    done = subprocess.run([sys.executable, SCRIPT, "--kills", "3"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 kills" in done.stdout and "bit-identical" in done.stdout
