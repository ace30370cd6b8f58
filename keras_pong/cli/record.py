"""`keras-pong record`."""

import os
from collections.abc import Sequence

from keras_pong import api
from keras_pong.analysis.display import describe_conditions
from keras_pong.cli.flags import Parser, find_agent, get_env_overrides
from keras_pong.extras import require_extra
from keras_pong.recording import video
from keras_pong.recording.recorder import RecordSettings, record_video
from keras_pong.storage import output_paths

# Many environments render with pygame, which would print a banner and probe for devices.
_PYGAME_ENVIRONMENT = {
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
}


def run_command(arguments: Sequence[str], program: str) -> None:
    parser = Parser(program, "Record an agent in its own environment, as a GIF or an MP4.")
    parser.add_agent()
    parser.add_env_source()
    parser.add_argument("--out", metavar="FILE", help="a .gif or .mp4 [a new AGENT.gif]")
    parser.add_settings(RecordSettings)
    parser.add_settings(output_paths.OutputSettings, title="output")
    parser.add_env_overrides()
    values = parser.parse_values(arguments)

    settings, directory = RecordSettings.from_mapping(values), find_agent(values)
    overrides = {"episode_frames": 0} | get_env_overrides(values)
    config = directory.read_config().for_evaluation(**overrides)
    overwrite = output_paths.OutputSettings.from_mapping(values).overwrite
    out = values["out"] or output_paths.find_unused_path(f"{directory.path.resolve().name}.gif")
    path = output_paths.check_output_path(out, video.FORMATS, overwrite)
    require_extra("imageio_ffmpeg", "record")
    for name, value in _PYGAME_ENVIRONMENT.items():
        os.environ.setdefault(name, value)

    agent = api.load_agent(values["agent"], values["best"])
    record_video(agent, config, settings, path)
    print(f"Wrote {path} ({path.stat().st_size / 1e3:,.0f} kB)")
    print(describe_conditions(agent, config))
