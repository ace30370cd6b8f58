"""A study with the records that it has so far."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from keras_pong.errors import suggest_name
from keras_pong.plotting.curves import get_metrics
from keras_pong.plotting.published_runs import ArmLogs
from keras_pong.studies import quantities
from keras_pong.studies.estimates import Estimate, estimate_terms
from keras_pong.studies.records import Record
from keras_pong.studies.rules import Term
from keras_pong.studies.study import Claim, Study
from keras_pong.studies.tables import check_known
from keras_pong.studies.verdicts import ClaimResult, evaluate_claim


class Effect(NamedTuple):
    """A main effect: the mean at `level` minus the mean at the factor's first level."""

    level: str
    baseline: str
    estimate: Estimate


@dataclass(repr=False)
class StudyResults:
    study: Study
    folder: Path  # the directory of its page, figure and data
    records: dict[tuple[str, int], Record]  # by arm and seed
    failures: list[str] = field(default_factory=list)

    def get_records(self, arm: str | None = None) -> list[Record]:
        """The finished runs of `arm`, or of all arms, in the order of `Study.trials`."""
        trials = (trial for trial in self.study.trials if arm in (None, trial[0]))
        return [self.records[trial] for trial in trials if trial in self.records]

    def get_logs(self) -> dict[str, ArmLogs]:
        """The settings and the log of each finished run, by arm."""
        logs = {
            arm: [(record.config, record.columns) for record in self.get_records(arm)]
            for arm in self.study.arms
        }
        return {arm: each for arm, each in logs.items() if each}

    def values(self, arm: str, measure: str) -> dict[int, float]:
        """A measurement for each seed that has one."""
        check_known("arm", arm, self.study.arms)
        check_known("measure", measure, self.study.measures)
        values = {
            seed: self.records[arm, seed].get_value(self.study.measures[measure])
            for seed in self.study.seeds
            if (arm, seed) in self.records
        }
        return {seed: value for seed, value in values.items() if value is not None}

    def estimate_effects(self, measure: str) -> list[Effect]:
        """A factorial's main effects on `measure`, from the seeds that have every arm."""
        check_known("measure", measure, self.study.measures)
        effects = []
        for baseline, *others in self.study.levels.values():
            for level in others:
                terms = Term(1, level, measure), Term(-1, baseline, measure)
                if estimate := estimate_terms(terms, self.study, self.values, self.study.seeds):
                    effects.append(Effect(level, baseline, estimate))
        return effects

    def evaluate_claim(self, claim: Claim) -> ClaimResult:
        return evaluate_claim(claim, self.study, self.values, {arm for arm, _ in self.records})

    @property
    def verdicts(self) -> dict[str, str]:
        return {claim.text: self.evaluate_claim(claim).verdict for claim in self.study.claims}

    def describe_quantity(self, name: str) -> str:
        """Its label. Runs without action shares have an older definition of `steps_to_stick`."""
        has_shares = any(quantities.has_action_shares(r.columns) for r in self.records.values())
        if name == "steps_to_stick" and self.records and not has_shares:
            return quantities.ENTROPY_STICK_LABEL
        return quantities.get_quantity(name).label

    def describe_missing_metrics(self) -> list[str]:
        """A custom learner's metrics cannot be validated before it has trained."""
        names = {m.quantity for m in self.study.measures.values()} - quantities.QUANTITIES.keys()
        known = {name for r in self.records.values() for name in (*r.log, *get_metrics(r.config))}
        missing = sorted({*names, *self.study.curves} - known) if self.records else []
        candidates = sorted({*known, *quantities.QUANTITIES})
        return [f"No run logged {name!r}{suggest_name(name, candidates)}" for name in missing]

    def __repr__(self) -> str:
        lines = [f"{self.study.title}: {len(self.records)} of {len(self.study.trials)} runs"]
        for claim in self.study.claims:
            verdict, evidence = self.evaluate_claim(claim)
            lines += [f"  {claim.text}: {verdict}"]
            lines += [f"    {line.replace('`', '')}" for line in evidence]
        return "\n".join(lines + [f"  {line}" for line in self.describe_missing_metrics()])
