"""The measurements of a study that need a rollout of the trained agent."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from keras_pong.analysis import layers, saliency
from keras_pong.analysis.arrivals import Arrival
from keras_pong.analysis.rollout_data import InspectSettings, PongData, collect_rollout_data
from keras_pong.core.seeds import Purpose, derive_seed, make_rng
from keras_pong.envs.pong import OTHER_PADDLE, CourtGeometry
from keras_pong.inference.agent import Agent
from keras_pong.inference.evaluation import evaluate_agent
from keras_pong.inference.rollout import run_rollout
from keras_pong.learners.run_config import RunConfig
from keras_pong.studies.quantities import QUANTITIES
from keras_pong.studies.study import Measure

type Values = dict[str, float | None]  # by quantity
NOISE_TEST_FRAMES, NOISE_TEST_ENV_COUNT, REWARD_WINDOW_FRAMES = 25_000, 4, 1_000
HEADERS_LEFT, HEADERS_RIGHT, HEADERS_BOTTOM = 60, 180, 60  # pixels
LAGS = range(2, 16)  # in arrivals; without noise, the ball's path repeats after about thirteen
PERMUTATION_COUNT = 50


def take_measurements(
    agent: Agent, measures: Sequence[Measure]
) -> Iterator[tuple[str, float | None, str]]:
    """Yield the key, value and protocol of each measure, none of which is read from the log.

    Measures with the same probe and conditions share one rollout. Every other quantity of that
    rollout is yielded too, because another study may need it.
    """
    probes = {"evaluation": _evaluate, "rewards": _measure_rewards, "survey": _analyse_rollout}
    measures_by_rollout = defaultdict(list)
    for measure in measures:
        measures_by_rollout[QUANTITIES[measure.quantity].probe, measure.conditions].append(measure)
    for (probe, _), (measure, *_) in measures_by_rollout.items():
        values, protocol = probes[probe](agent, measure)
        for quantity, value in values.items():
            key = Measure(quantity=quantity, episodes=measure.episodes, game=measure.game).key
            yield key, value if value is not None and math.isfinite(value) else None, protocol


def _evaluate(agent: Agent, measure: Measure) -> tuple[Values, str]:
    evaluation = evaluate_agent(agent, measure.episodes, agent.config.seed, measure.game)
    values: Values = {"score": evaluation.mean_score}
    if "hit_rate" in evaluation.summary():
        values["hit_rate"] = evaluation.hit_rate
    return values, evaluation.conditions


def _measure_rewards(agent: Agent, measure: Measure) -> tuple[Values, str]:
    """The paper's noise test, which needs the reward in each window and not only its total."""
    frame_count = measure.game.get("episode_frames") or NOISE_TEST_FRAMES
    env_count = measure.episodes or NOISE_TEST_ENV_COUNT
    config = agent.config.for_evaluation(**measure.game | {"episode_frames": 0})
    totals = np.zeros((frame_count // REWARD_WINDOW_FRAMES, env_count))
    step_count = math.ceil(len(totals) * REWARD_WINDOW_FRAMES / config.frame_skip)
    env_seed, rng = (
        derive_seed(config.seed, Purpose.EVALUATION),
        make_rng(config.seed, Purpose.AGENT),
    )
    with closing(run_rollout(agent, config, env_count, env_seed, rng)) as rollout:
        for index, step in enumerate(itertools.islice(rollout, step_count)):
            totals[index * config.frame_skip // REWARD_WINDOW_FRAMES] += step.result.rewards
    values: Values = dict.fromkeys(["reward", "reward_variance"])
    if totals.size:
        values = {"reward": float(totals.mean()), "reward_variance": float(totals.var())}
    protocol = f"{env_count} games of {frame_count:,} frames, {config.opponent} scripted opponent"
    return values, _add_differences(protocol, agent, config)


def _analyse_rollout(agent: Agent, measure: Measure) -> tuple[Values, str]:
    config = agent.config.for_evaluation(**measure.game)
    data = collect_rollout_data(agent, config, InspectSettings(seed=config.seed))
    values = _analyse_pong(agent, data.pong) if data.pong else {}
    values |= dict.fromkeys(["dead_units", "saturation"])
    if masks := layers.find_dead_units(agent, data.observation_sample):
        values["dead_units"] = float(np.mean([mask.mean() for mask in masks.values()]))
        activations = layers.compute_last_activations(agent, data.observation_sample)
        values["saturation"] = compute_saturation(activations.astype(float))
    protocol = f"{data.step_count:,} decisions in {data.env_count} games"
    return values, _add_differences(protocol, agent, config)


def _analyse_pong(agent: Agent, data: PongData) -> Values:
    miss_sequences = [[arrival.is_miss for arrival in arrivals] for arrivals in data.arrivals]
    values: Values = {
        "edge_misses": compute_edge_misses(data.all_arrivals, data.court),
        "header_misses": compute_header_misses(data.all_arrivals),
        "miss_cycle": compute_miss_autocorrelation(miss_sequences),
        "opponent_saliency": None,
    }
    if data.occlusion_samples:
        shares, _ = saliency.compute_occlusion_saliency(agent, data.occlusion_samples)
        values["opponent_saliency"] = float(shares[OTHER_PADDLE])
    return values


def _add_differences(protocol: str, agent: Agent, config: RunConfig) -> str:
    return ", ".join(filter(None, [protocol, config.env_spec.describe_differences(agent.config)]))


def compute_edge_misses(arrivals: Sequence[Arrival], court: CourtGeometry) -> float | None:
    """The miss rate in the court's outer quarters minus that in its middle half."""
    middle, quarter = (court.top + court.bottom) / 2, (court.bottom - court.top) / 4
    is_at_edge = [abs(arrival.path[-1, 1] - middle) > quarter for arrival in arrivals]
    return _compute_miss_rate_difference(arrivals, is_at_edge)


def compute_header_misses(arrivals: Sequence[Arrival]) -> float | None:
    """The miss rate of balls that crossed the simulator's headers minus that of the others."""

    def crosses_headers(x: np.ndarray, y: np.ndarray) -> bool:
        return bool(((x >= HEADERS_LEFT) & (x <= HEADERS_RIGHT) & (y <= HEADERS_BOTTOM)).any())

    mask = [crosses_headers(*arrival.path.T) for arrival in arrivals]
    return _compute_miss_rate_difference(arrivals, mask)


def _compute_miss_rate_difference(arrivals: Sequence[Arrival], mask: list[bool]) -> float | None:
    if all(mask) or not any(mask):
        return None
    is_miss, is_selected = np.array([arrival.is_miss for arrival in arrivals]), np.array(mask)
    return float(is_miss[is_selected].mean() - is_miss[~is_selected].mean())


def compute_miss_autocorrelation(miss_sequences: Sequence[Sequence[bool]]) -> float:
    """The highest autocorrelation over `LAGS`, minus its mean over permuted sequences.

    A maximum over many lags is positive by chance, and the permutations estimate that bias.
    """
    centred = [np.array(s, float) - np.mean(s) for s in miss_sequences if len(s) > LAGS[0]]
    sum_of_squares = sum(float(s @ s) for s in centred)
    if not sum_of_squares:  # every sequence is constant
        return 0.0

    def compute_peak(sequences: list[np.ndarray]) -> float:
        sums = (sum(float(s[lag:] @ s[:-lag]) for s in sequences) for lag in LAGS)
        return max(sums) / sum_of_squares

    rng = np.random.default_rng(0)
    peaks = [compute_peak([rng.permutation(s) for s in centred]) for _ in range(PERMUTATION_COUNT)]
    return compute_peak(centred) - float(np.mean(peaks))


def compute_saturation(activations: np.ndarray) -> float:
    """The fraction of the mean squared activation that is constant across observations (rows).

    A ReLU has no upper bound, so saturation here means an output that ignores the input.
    """
    mean_square = float((activations**2).mean())
    return float((activations.mean(axis=0) ** 2).mean()) / mean_square if mean_square else 1.0
