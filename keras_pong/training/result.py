"""How a run ended."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from keras_pong.inference.evaluation import Evaluation

type Outcome = Literal["finished", "stopped", "interrupted", "diverged"]


@dataclass(frozen=True)
class Result:
    folder: Path  # the run directory
    outcome: Outcome
    steps: int
    seconds: float
    evaluation: Evaluation | None = None
    problem: str | None = None  # why it diverged, or how it failed to learn
    signal: int | None = None  # one that arrived during the run, and has yet to take effect

    def summary(self) -> dict[str, Any]:
        """The contents of result.json."""
        return {
            "outcome": self.outcome,
            "steps": self.steps,
            "seconds": round(self.seconds, 1),
            "problem": self.problem,
            "evaluation": self.evaluation.summary() if self.evaluation else None,
        }
