"""`keras-pong evaluate`."""

import json
from collections.abc import Sequence

from keras_pong import api
from keras_pong.cli.flags import Parser, find_agent, get_env_overrides
from keras_pong.inference.evaluation import EvaluationSettings, get_evaluation_config
from keras_pong.learners.settings import RunSettings


def run_command(arguments: Sequence[str], program: str) -> None:
    parser = Parser(program, "Score an agent on episodes whose seeds training did not use.")
    parser.add_agent()
    parser.add_env_source()
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_settings(EvaluationSettings)
    parser.add_settings(RunSettings, ["backend"], title="computation")
    parser.add_env_overrides()
    values = parser.parse_values(arguments)

    settings, overrides = EvaluationSettings.from_mapping(values), get_env_overrides(values)
    get_evaluation_config(find_agent(values).read_config(), overrides)  # before the backend loads
    agent = api.load_agent(values["agent"], values["best"], backend=values.get("backend"))
    evaluation = api.evaluate(agent, settings.episodes, settings.seed, **overrides)
    print(json.dumps(evaluation.summary()) if values["json"] else evaluation)
