"""The lessons run at a reduced size, and their checks accept only the correct answers."""

import re
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

import keras_pong
from keras_pong import lessons
from keras_pong.core import returns

LESSONS_DIRECTORY = Path(__file__).parents[1] / "docs" / "lessons"
LESSON_NUMBERS = range(1, 8)


def read_notebook(number):
    (path,) = LESSONS_DIRECTORY.glob(f"{number}-*.ipynb")
    return nbformat.read(path, as_version=4)


def read_solutions(number):
    """For each exercise, the code of its solution and of its common mistake."""
    text = (LESSONS_DIRECTORY / "solutions" / f"{number}.md").read_text(encoding="utf-8")
    return [find_code_blocks(part) for part in text.split("\n## ")[1:]]


def find_code_blocks(markdown):
    return re.findall(r"```python\n(.*?)```", markdown, re.S)


def find_tagged_indices(cells, tag):
    return [index for index, cell in enumerate(cells) if tag in cell.metadata.get("tags", ())]


def get_output_text(cell):
    return "".join(output.get("text") or output.get("ename", "") for output in cell.outputs).strip()


@pytest.fixture(scope="module")
def kernel_manager():
    """All lessons share one kernel, so that TensorFlow is imported once."""
    manager = AsyncKernelManager(kernel_name="python3")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(lessons.REDUCED_VARIABLE, "1")
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")  # one worker for the study, for the same reason
        patch.delenv("MPLBACKEND", raising=False)
        run_sync(manager.start_kernel)()
    yield manager
    run_sync(manager.shutdown_kernel)()


@pytest.mark.slow
@pytest.mark.parametrize("number", LESSON_NUMBERS)
def test_lesson_runs_and_checks_answers(number, kernel_manager, tmp_path):
    lesson_cells, solutions = read_notebook(number).cells, read_solutions(number)
    exercise_indices = find_tagged_indices(lesson_cells, "exercise")
    assert len(exercise_indices) == len(solutions) >= 3

    reset_cell = new_code_cell(f"%reset -f\n__import__('os').chdir({str(tmp_path)!r})")
    cells, checks_by_exercise = [reset_cell, *lesson_cells], []
    for index, (solution, mistake) in zip(exercise_indices, solutions, strict=True):
        question, check = lesson_cells[index - 1], lesson_cells[index + 1]
        failing_check = new_code_cell(check.source, metadata={"tags": ["raises-exception"]})
        passing_check = new_code_cell(check.source)
        cells += [new_code_cell(mistake), failing_check, new_code_cell(solution), passing_check]
        cells += map(new_code_cell, find_code_blocks(question.source))  # these train the solution
        checks_by_exercise.append((check, failing_check, passing_check))
    for index in find_tagged_indices(lesson_cells, "uses-answer"):
        cells.append(new_code_cell(lesson_cells[index].source))
    client = NotebookClient(new_notebook(cells=cells), km=kernel_manager, timeout=300)
    try:
        client.execute()
    finally:
        client.kc.stop_channels()

    expected = ["Not answered yet.", "WrongAnswerError", "Correct."]
    for checks in checks_by_exercise:
        assert list(map(get_output_text, checks)) == expected
    outputs = [output for cell in lesson_cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("number", LESSON_NUMBERS)
def test_stored_outputs_are_clean(number):
    notebook = read_notebook(number)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code_cells] == list(range(1, len(code_cells) + 1))
    outputs = [output for cell in code_cells for output in cell.outputs]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    images = [o.data.pop("image/png") for o in outputs if "image/png" in o.get("data", ())]
    assert images
    assert max(map(len, images)) < 150_000
    assert not re.search(r"/(tmp|home|Users|var)/|site-packages", nbformat.writes(notebook))


@pytest.mark.parametrize("number", LESSON_NUMBERS[1:])
def test_lesson_has_learner_exercise(number):
    cells = read_notebook(number).cells
    sources = [cells[index].source for index in find_tagged_indices(cells, "exercise")]
    assert any(re.match(r"class \w+\(keras_pong\.(DQN|PolicyGradient)\)", s) for s in sources)


def test_glossary_settings_exist():
    text = (LESSONS_DIRECTORY.parent / "glossary.md").read_text(encoding="utf-8")
    section = text.split("\n## Settings\n")[1].split("\n## ")[0]
    first_cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    names = set(re.findall(r"`(\w+)", " ".join(first_cells)))
    assert names
    assert names <= {*keras_pong.DQNConfig.model_fields, *keras_pong.PGConfig.model_fields}


@pytest.mark.slow
def test_make_learner_trains_without_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = keras_pong.DQNConfig(env="CartPole-v1", games=2, warmup_steps=20, train_every=10)
    assert lessons.make_learner(config, keras_pong.DQN).sample_batch() is None
    learner = lessons.make_learner(config, keras_pong.DQN, step_count=45)
    assert (learner.step_count, learner.update_count) == (46, 2)
    assert list(tmp_path.iterdir()) == []


def test_run_study_raises_on_failed_run(monkeypatch):
    report = SimpleNamespace(failures=["full, seed 1: out of memory"])
    monkeypatch.setattr(lessons.api, "study", lambda path, **options: report)
    with pytest.raises(keras_pong.PongError, match="seed 1: out of memory"):
        lessons.run_study("")


def test_make_batch():
    batch = lessons.make_batch(returns=[0.5], actions=[2])
    assert (batch.returns.dtype, batch.actions.dtype.kind) == (np.float32, "i")
    assert (batch.observations, batch.extras) == (None, {})
    with pytest.raises(TypeError, match="rewards"):
        lessons.make_batch(rewards=[1])


def test_show_source():
    markdown = lessons.show_source(returns.centre_advantages)._repr_markdown_()
    assert markdown.startswith("```python\n# keras_pong/core/returns.py\ndef centre_advantages(")


def test_scale_budget(monkeypatch):
    monkeypatch.delenv(lessons.REDUCED_VARIABLE, raising=False)
    assert lessons.scale_budget(1000) == 1000
    monkeypatch.setenv(lessons.REDUCED_VARIABLE, "1")
    assert (lessons.scale_budget(1000), lessons.scale_budget(4)) == (20, 2)
    assert lessons.scale_budget(1000, minimum=200) == 200


@pytest.mark.parametrize("answer", [0, -0.001, np.float32(0.004)])
def test_check_value_rounds_to_two_decimals(answer, capsys):
    lessons.check_value(answer, lessons.hash_answer(0.0), "")
    assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize("answer", [0.01, None, "zero", [0, 0], float("nan")])
def test_check_value_raises_with_hint(answer):
    with pytest.raises(lessons.WrongAnswerError, match="Think"):
        lessons.check_value(answer, lessons.hash_answer(0.0), "Think.")


@pytest.mark.parametrize("result", [1, [1], [1, 2], [1, np.nan], None, "text", [1, ...]])
def test_check_function_rejects_wrong_result(result):
    with pytest.raises(lessons.WrongAnswerError, match="Example 1"):
        lessons.check_function(lambda: result, [((), [1, 1])], "")


def test_check_function_transforms_after_each_call(capsys):
    items = []
    lessons.check_function(items.append, [((5,), 5), ((2,), 7)], "", lambda _: sum(items))
    lessons.check_function(lambda: ..., [((), 1)], "", lambda result: result[0])
    assert capsys.readouterr().out == "Correct.\nNot answered yet.\n"
