"""The paper's experiment with people: each player's totals against the agent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_pong.envs.pong import WINNING_SCORE
from keras_pong.play.match_log import MatchRecord
from keras_pong.plotting.figures import COLOURS


class Totals(NamedTuple):
    """Points, and the player's numbers of matches."""

    player_points: int
    agent_points: int
    win_count: int
    loss_count: int
    unfinished_count: int

    def describe_matches(self) -> str:
        return f"won {self.win_count}, lost {self.loss_count}, gave up {self.unfinished_count}"

    def __str__(self) -> str:
        return f"{self.player_points} : {self.agent_points} in points; {self.describe_matches()}"


def compute_totals(records: Sequence[MatchRecord]) -> dict[str, Totals]:
    """By a label for each combination of player, agent and level, in alphabetical order."""
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(Totals._fields), np.int64))
    for player, agent, level, player_score, agent_score in records:
        is_win, is_loss = player_score == WINNING_SCORE, agent_score == WINNING_SCORE
        counts = player_score, agent_score, is_win, is_loss, not (is_win or is_loss)
        sums[f"{player} against {agent} ({level})"] += counts
    return {label: Totals(*sums[label].tolist()) for label in sorted(sums)}


def draw_tally(totals: Mapping[str, Totals]) -> Figure:
    figure = Figure(figsize=(9, 1.8 + 0.6 * len(totals)), layout="constrained")
    ax, rows = figure.subplots(), np.arange(len(totals))
    player_points, agent_points = np.array(list(totals.values())).T[:2]
    bars = ax.barh(rows - 0.2, player_points, 0.4, color=COLOURS[0], label="Player")
    ax.bar_label(bars, padding=3)
    bars = ax.barh(rows + 0.2, agent_points, 0.4, color=COLOURS[4], hatch="//", label="Agent")
    ax.bar_label(bars, padding=3)
    labels = [f"{label}\n{each.describe_matches()}" for label, each in totals.items()]
    ax.set_yticks(rows, labels, parse_math=False)  # a name may contain dollar signs
    ax.invert_yaxis()
    ax.margins(x=0.08)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("Points, over all matches")
    ax.set_title(f"Players {player_points.sum()}, agent {agent_points.sum()}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
