"""`keras-pong play`."""

import os
from collections.abc import Sequence

from keras_pong import api
from keras_pong.cli.flags import Parser
from keras_pong.envs.simulator.spec import SimulatorSpec
from keras_pong.errors import PongError, SettingError
from keras_pong.extras import require_extra
from keras_pong.play.match import Match, PlaySettings
from keras_pong.play.match_log import MatchLog
from keras_pong.plotting.text import decode_surrogates
from keras_pong.storage import output_paths
from keras_pong.storage.run_directory import RunDirectory


def run_command(arguments: Sequence[str], program: str) -> None:
    parser = Parser(
        program, "Play Pong against an agent that was trained in the simulator, first to 21."
    )
    parser.add_agent(default="dqn-sim")
    parser.add_argument("--log", metavar="FILE", help="append each match to this CSV file")
    parser.add_argument(
        "--tally",
        metavar="FILE",
        nargs="?",
        default=False,
        help="do not play, but plot the --log, as a .png, .pdf or .svg [a new tally.png]",
    )
    parser.add_settings(PlaySettings)
    parser.add_settings(output_paths.OutputSettings, title="output")
    values = parser.parse_values(arguments)

    if "player" in values:
        values["player"] = decode_surrogates(values["player"])
    settings = PlaySettings.from_mapping(values)
    log = None if values["log"] is None else MatchLog(values["log"])
    if values["tally"] is False:
        _play_matches(values["agent"], values["best"], settings, log)
    else:
        _plot_tally(
            log, values["tally"], output_paths.OutputSettings.from_mapping(values).overwrite
        )


def _play_matches(name: str, best: bool, settings: PlaySettings, log: MatchLog | None) -> None:
    if not (settings.player.isprintable() and settings.player.strip()):
        template = "{field} cannot be {value!r}: it should be a printable name"
        raise SettingError("player", settings.player, template)
    directory = RunDirectory.find(name)
    config = directory.read_config()
    if not isinstance(config.env_spec, SimulatorSpec):
        raise PongError(
            f"{name} was trained on {config.env_spec.title}, and play is Pong in the simulator, so "
            "it needs a simulator agent such as dqn-sim; to watch this one, use keras-pong record"
        )
    require_extra("pygame", "play")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    from keras_pong.play import window

    window.check_display()
    if log:
        log.check_writable()
    agent = api.load_agent(name, best)
    agent_name = decode_surrogates(directory.path.resolve().name) + " best" * best
    print(f"Model: {agent.status}")
    if config.headers:
        print("This agent was trained with the score on the court. Here it plays without.")

    def report_result(match: Match) -> None:
        score = f"{settings.player} {match.player_score}, agent {match.agent_score}"
        try:
            if log:
                log.append(match, agent_name)
        finally:  # the result is printed even if a spreadsheet has locked the log
            print(f"{score} ({match.settings.level}{'' if match.is_over else ', given up'})")

    window.Window(agent, settings, report_result).run()


def _plot_tally(log: MatchLog | None, out: str | None, overwrite: bool) -> None:
    from keras_pong.play import tally  # playing does not load Matplotlib
    from keras_pong.plotting import figures

    if log is None:
        raise SettingError("tally", out, "{field} needs {log}, the file of matches to plot")
    name = out or output_paths.find_unused_path("tally.png")
    path = output_paths.check_output_path(name, figures.FORMATS, overwrite)
    totals = tally.compute_totals(log.read_records())
    if not totals:
        raise PongError(f"{log.path} {'holds no matches' if log.path.exists() else 'is missing'}")
    for label, each in totals.items():
        print(f"{label}: {each}")
    figures.save_figure(tally.draw_tally(totals), path)
    print(f"Wrote {path}")
