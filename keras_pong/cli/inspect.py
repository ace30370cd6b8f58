"""`keras-pong inspect`."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from keras_pong import api
from keras_pong.analysis import layers, misses, saliency, values
from keras_pong.analysis.display import describe_conditions
from keras_pong.analysis.rollout_data import InspectSettings, RolloutData, collect_rollout_data
from keras_pong.cli.flags import Parser, find_agent, get_env_overrides
from keras_pong.envs.pong import PongSpec
from keras_pong.errors import SettingError
from keras_pong.inference.agent import Agent
from keras_pong.inference.evaluation import get_evaluation_config
from keras_pong.plotting import figures
from keras_pong.storage import output_paths

PONG_FILE_NAMES = ("saliency.png", "misses.png", "value.png")
NETWORK_FILE_NAMES = ("filters.png", "dead_units.png")


def run_command(arguments: Sequence[str], program: str) -> None:
    parser = Parser(
        program,
        f"Draw figures that explain an agent: {', '.join(NETWORK_FILE_NAMES)}, and on Pong also "
        f"{', '.join(PONG_FILE_NAMES)}.",
    )
    parser.add_agent()
    parser.add_env_source()
    parser.add_argument("--out", metavar="DIR", help="their directory [a new inspect-AGENT]")
    parser.add_settings(InspectSettings)
    parser.add_settings(output_paths.OutputSettings, title="output")
    parser.add_env_overrides()
    flags = parser.parse_values(arguments)

    settings, directory = InspectSettings.from_mapping(flags), find_agent(flags)
    trained, overrides = directory.read_config(), get_env_overrides(flags)
    if "episode_frames" in overrides:  # the rollout has a fixed length, so 0 can mean no limit
        config = trained.for_evaluation(**overrides)
    else:
        config = get_evaluation_config(trained, overrides)
    is_pong = isinstance(config.env_spec, PongSpec)
    file_names = PONG_FILE_NAMES * is_pong + NETWORK_FILE_NAMES
    out = flags["out"] or output_paths.find_unused_path(f"inspect-{directory.path.resolve().name}")
    output_directory = Path(out).expanduser()
    overwrite = output_paths.OutputSettings.from_mapping(flags).overwrite
    _check_output_directory(output_directory, file_names, overwrite)

    agent = api.load_agent(flags["agent"], flags["best"])
    output_directory.mkdir(parents=True, exist_ok=True)
    conditions = describe_conditions(agent, config)
    print(conditions)
    data = collect_rollout_data(agent, config, settings)
    for name, (figure, finding) in zip(file_names, _draw_figures(agent, data), strict=True):
        _add_title(figure, finding, conditions)
        figures.save_figure(figure, output_directory / name)
        print(f"{output_directory / name}: {finding}")
    if not is_pong:
        print(f"Not drawn, because they need Pong's ball and paddles: {', '.join(PONG_FILE_NAMES)}")


def _check_output_directory(path: Path, file_names: Sequence[str], overwrite: bool) -> None:
    if path.is_dir():
        for name in file_names:
            output_paths.check_output_path(path / name, figures.FORMATS, overwrite)
    elif path.exists():
        raise SettingError("out", path, "{value} is a file; {field} names a directory")


def _draw_figures(agent: Agent, data: RolloutData) -> Iterator[tuple[Figure, str]]:
    if pong := data.pong:
        yield saliency.draw_saliency(agent, pong.occlusion_samples, pong.court)
        yield misses.draw_misses(pong.all_arrivals, pong.court)
        yield values.draw_values(agent, pong)
    yield layers.draw_filters(agent)
    yield layers.draw_dead_units(agent, data.observation_sample)


def _add_title(figure: Figure, finding: str, conditions: str) -> None:
    width = int(12 * figure.get_figwidth())
    lines = [textwrap.fill(line, width) for line in (finding, *conditions.splitlines())]
    figure.suptitle("\n".join(lines), fontsize="medium", parse_math=False)
