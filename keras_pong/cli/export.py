"""`keras-pong export`."""

from collections.abc import Sequence

from keras_pong import api
from keras_pong.cli.flags import Parser, find_agent
from keras_pong.storage import output_paths


def run_command(arguments: Sequence[str], program: str) -> None:
    parser = Parser(program, "Write one plain Keras model, from raw observations to actions.")
    parser.add_agent()
    parser.add_env_source()
    parser.add_argument("--out", metavar="FILE", help="a .keras file [a new policy.keras]")
    parser.add_settings(output_paths.OutputSettings, title="output")
    values = parser.parse_values(arguments)

    find_agent(values)  # imports any --env file
    overwrite = output_paths.OutputSettings.from_mapping(values).overwrite
    out = values["out"] or output_paths.find_unused_path("policy.keras")
    path = output_paths.check_output_path(out, (".keras",), overwrite)
    agent = api.load_agent(values["agent"], values["best"])
    model = api.export(agent, path, overwrite)
    shape = ", ".join(map(str, ("batch", *model.input_shape[1:])))
    print(f"Wrote {path}, with the weights of {agent.status}.")
    print(f"Input: the last observations, oldest first, as {model.input.dtype} of shape ({shape}).")
    print(f"Output: actions of {agent.env_spec.gymnasium_id}, of shape (batch,).")
    if note := agent.env_spec.describe_interaction():
        print(note)
