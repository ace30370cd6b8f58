import sys

import gymnasium
import pytest
from matplotlib.figure import Figure
from study_helpers import FakeExecutor

from keras_pong.studies import runner, study_file
from keras_pong.studies.report import Report


@pytest.fixture(autouse=True)
def isolate_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    gymnasium.registry.pop("StudyCorridor-v0", None)
    sys.modules.pop("corridor_constants", None)


@pytest.fixture
def fake_jobs(monkeypatch):
    """Studies train and draw nothing. This lists the label of each job that they submit."""
    labels = []

    def make_executor(jobs, options):
        labels.extend(job.label for job in jobs)
        return FakeExecutor(jobs, options.store)

    monkeypatch.setattr(runner, "make_executor", make_executor)
    monkeypatch.setattr(Report, "figure", lambda report: Figure(figsize=(1, 1)))
    monkeypatch.setattr(study_file, "load_shipped_studies", lambda quick=False: [])
    return labels
