"""Detecting a run that has not learnt, with advice on what to change."""

from collections.abc import Sequence

from keras_pong.config.metrics import Row, convert_to_columns
from keras_pong.config.settings import format_flag
from keras_pong.envs.spec import Assessment
from keras_pong.inference.evaluation import Evaluation
from keras_pong.learners.registry import get_learner_spec
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage.metrics_file import find_best_row

_GUIDE = "docs/troubleshooting.md"


def assess_rows(config: RunConfig, rows: Sequence[Row]) -> Assessment | None:
    """Whether the run is learning, from its last quarter. None if it is too early to say."""
    if not (rows and rows[-1]["updates"]):
        return None
    return config.env_spec.assess_training(convert_to_columns(rows))


def diagnose_run(
    config: RunConfig, rows: Sequence[Row], evaluation: Evaluation | None
) -> str | None:
    """The problem of a run that has ended, or None."""
    if rows and not rows[-1]["updates"]:
        names = [n for n, value in config if n.startswith("warmup_") and value] or ["train_every"]
        return (
            f"Nothing was learnt: the run ended after {rows[-1]['step']:,.0f} steps, before its "
            f"first update. Raise --steps, or lower {' or '.join(map(format_flag, names))}."
        )
    return _diagnose_regression(config, rows, evaluation) or _diagnose_failure(
        config, rows, evaluation
    )


def _diagnose_regression(
    config: RunConfig, rows: Sequence[Row], evaluation: Evaluation | None
) -> str | None:
    final = evaluation.primary_metric if evaluation else None
    best_row = find_best_row(rows)
    if final is None or best_row is None:
        return None
    best, step, env_spec = best_row["evaluation"], best_row["step"], config.env_spec
    if best - final <= env_spec.get_significant_drop(best):
        return None
    return (
        f"The final model ({env_spec.format_primary_metric(final)}) is far below the one from step "
        f"{step:,.0f} ({env_spec.format_primary_metric(best)}), which is in best.keras. Give "
        "--best to use that one. A lower --learning-rate makes training more stable."
    )


def _diagnose_failure(
    config: RunConfig, rows: Sequence[Row], evaluation: Evaluation | None
) -> str | None:
    env_spec, assessment = config.env_spec, assess_rows(config, rows)
    if assessment and assessment.status == "learning":
        return None
    if evaluation and env_spec.is_above_chance(evaluation.episodes, convert_to_columns(rows)):
        return None  # exploration, or a short run, hid what it had learnt
    suggest_remedy = get_learner_spec(config).suggest_stuck_remedy
    if assessment and assessment.status == "stuck" and suggest_remedy:
        return (
            f"The policy is stuck: in the last quarter of training {assessment.evidence}. Try "
            f"another --seed, or {suggest_remedy(config)}; {_GUIDE} explains why this happens."
        )
    if assessment:
        evidence = f"in the last quarter of training {assessment.evidence}"
    elif evaluation and (score := evaluation.primary_metric) is not None:
        evidence = f"its {env_spec.format_primary_metric(score)} is that of untrained play"
    else:
        return None
    return (
        f"The agent has not learnt: {evidence}. Extend the run with --resume and more --steps, or "
        f"go back to the preset's settings; {_GUIDE} lists the usual causes."
    )
