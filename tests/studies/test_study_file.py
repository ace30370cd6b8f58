"""Reading study files, including the project's own."""

import subprocess
import sys

import helpers
import pytest
from study_helpers import ARMS, CLAIM, MEASURE, write_study

from keras_pong import DQNConfig, PGConfig, PongError
from keras_pong.cli import main
from keras_pong.studies.rules import parse_rule
from keras_pong.studies.study_file import list_shipped_names, load_study


def get_configs(name):
    return {arm: each.config for arm, each in load_study(name).arms.items()}


def test_load_with_bom_and_crlf(tmp_path):
    path = write_study(tmp_path)
    expected = load_study(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_study(path) == expected


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("[arms.a]\ngama = 0.5", "arm 'a': unknown setting 'gama'; did you mean 'gamma'?"),
        ("[arms.a]\nlearning_rate = -1", "learning_rate cannot be -1"),
        ("[arms.a]\n[arms.a]", "twice"),
        ("[arms.a]\n[arms.A]", "letter case"),
        ('[arms."../a"]', "letters, digits"),
        ("[arms.nul]", "Windows"),
        ("[arms.gamma-0.9]", "cannot have a dot"),
        ("[arm.a]", "did you mean 'arms'?"),
        ("", "at least one arm"),
        ("[arms.a]\nseed = 3", "list seeds"),
        ('[arms.a]\nextends = "b"\n[arms.b]', "unknown earlier arm 'b'"),
        (ARMS + "[quick]\nstep = 5", "[quick]: arm 'a': unknown setting 'step'"),
        (ARMS + "[quick]\nseeds = [1, 1]", "each seed once"),
        (ARMS + "[measure]\nhitrate = {}", "did you mean 'hit_rate'?"),
        (ARMS + "[measure]\nentropy = {}", "only for a policy gradient"),
        (ARMS + "[measure]\nsteps = { obstacles = 1 }", "not measured on such episodes"),
        (ARMS + '[measure]\nhit_rate = { opponent = "nobody" }', "opponent cannot be 'nobody'"),
        (ARMS + MEASURE + CLAIM.replace("b.hit", "c.hit"), "claim 1: unknown arm 'c'"),
        (ARMS + MEASURE + CLAIM.replace(" > 0", ""), "cannot read the rule"),
        (ARMS + MEASURE + CLAIM + CLAIM, "same text"),
        (ARMS + MEASURE + CLAIM.replace("> 0", "> 1") + "margin = 1", "compares an effect with 0"),
        (ARMS + "[grid]\ngamma = [0.1]", "arm 'b': gamma is set both here and in [grid]"),
        ("[grid]\ngamma = 0.1", "[grid]: gamma must be a list"),
        ("[grid]\ngamma = [0.1, 0.1]", "have the same name"),
        ("[grid]\ngamma = [0.1, 2]", "arm 'gamma=2': gamma cannot be 2"),
        ("[grid]\nseed = [1, 2]", "list seeds"),
        ('[arms.a]\nlearner = "dqm"', "did you mean 'dqn'?"),
        ('[arms.a]\nlearner = "absent.py:Mine"', "absent.py does not exist"),
        ('[arms.a]\nnetwork = "custom"', 'network = "FILE.py:NAME"'),
        ('[arms.a]\ninit_from = "absent"', "absent does not exist"),
    ],
)
def test_invalid_file_is_rejected_before_writing(tmp_path, capsys, body, cause):
    assert cause in helpers.get_cli_error(capsys, "study", write_study(tmp_path, body))
    assert not (tmp_path / "runs").exists()


def test_invalid_names_and_flags(tmp_path, capsys):
    def get_error(*arguments):
        return helpers.get_cli_error(capsys, "study", *arguments)

    path = write_study(tmp_path)
    assert "did you mean 'paper-colours'?" in get_error("paper-colors")
    assert "rename" in get_error(write_study(tmp_path, name="paper-colours"))
    assert "--workers" in get_error(path, "--workers", 0)
    assert "--arms has the unknown arm 'c'" in get_error(path, "--arms", "a,c")
    assert "--redraw trains nothing; drop --arms" in get_error(path, "--redraw", "--arms", "a")


def test_errors_keep_hyphens_in_values(tmp_path):
    with pytest.raises(PongError, match="cannot be '--my-net'"):
        load_study(write_study(tmp_path, network="--my-net"))


@pytest.mark.parametrize(
    ("header", "measure", "cause"),
    [
        ("", "hit_rate", "only for the simulator, and arm 'a' trains dqn on CartPole-v1"),
        ("", "stuck", "stuck is only for Pong"),
        ("", "edge_misses", "edge_misses is only for Pong"),
        ('curves = ["points_share"]', "score", "points_share is only for Pong"),
        ('curves = ["td_eror"]', "score", "did you mean 'td_error'?"),
    ],
)
def test_unavailable_quantity(tmp_path, header, measure, cause):
    settings = dict.fromkeys(helpers.DQN) | helpers.CARTPOLE
    body = f"[arms.a]\n[measure]\n{measure} = {{}}"
    with pytest.raises(PongError, match=cause):
        load_study(write_study(tmp_path, body, header=header, **settings))


def test_parse_rule_with_hyphens():
    rule = parse_rule("a-b.x-y - 0.5 * c.z<-1e-2")
    assert rule.terms == ((1, "a-b", "x-y"), (-0.5, "c", "z"))
    assert (rule.is_greater, rule.threshold) == (False, -0.01)


def test_extends_and_from_fast(tmp_path):
    body = '[arms.a]\ngamma = 0.5\n[arms.b]\nextends = "a"\nfrom_fast = ["n_steps", "dueling"]\n'
    configs = get_configs(write_study(tmp_path, body + 'evaluation_episodes = "none"'))
    fast = DQNConfig()
    assert configs["b"] == helpers.make_dqn_config(
        gamma=0.5, n_steps=fast.n_steps, dueling=fast.dueling, evaluation_episodes=None
    )


def test_grid_expands_arms(tmp_path):
    body = (
        "[arms.a]\n[arms.b]\ndouble = true\n"
        "[grid]\ngamma = [0.5, 0.99]\nlearning_rate = { low = 1e-5, high = 0.1 }\n"
    )
    claim = CLAIM.replace("a.hit", "a/gamma=0.5/learning_rate=low.hit")
    claim = claim.replace("b.hit", "b/gamma=0.99/learning_rate=high.hit")
    path = write_study(tmp_path, body + MEASURE + claim)
    configs = get_configs(path)
    assert len(configs) == 8
    first, second = (configs[term.arm] for term in load_study(path).claims[0].rules[0].terms)
    assert first == helpers.make_dqn_config(gamma=0.5, learning_rate=1e-5)
    assert second == helpers.make_dqn_config(gamma=0.99, learning_rate=0.1, double=True)


def test_grid_without_arms(tmp_path):
    path = write_study(tmp_path, '[grid]\ndouble = [false, true]\nhit_reward = ["none"]')
    configs = get_configs(path)
    assert list(configs) == ["double=off/hit_reward=none", "double=on/hit_reward=none"]
    assert [config.hit_reward for config in configs.values()] == ["none", "none"]


def test_paper_studies_keep_the_network_and_share_runs():
    names = [name for name in list_shipped_names() if name.startswith("paper-")]
    studies = [load_study(name) for name in names if name != "paper-full"]
    assert all(len(study.seeds) >= 5 for study in studies)
    (black,) = {study.arms["black"].config for study in studies if "black" in study.arms}
    kept = {"network", "white_level", "height", "width", "resize", "binarise", "hit_reward"}
    assert black.preset == "paper-short"
    assert set(black.departures()) == {"evaluation_episodes"}
    assert black.model_dump(include=kept) == DQNConfig(preset="paper").model_dump(include=kept)
    full = get_configs("paper-full")["paper"]
    assert set(full.departures()) <= {"log_every", "evaluate_every", "evaluation_episodes"}


@pytest.mark.parametrize("quantity", ["miss_cycle", "reward"])
def test_measure_without_time_limit(tmp_path, quantity):
    path = write_study(tmp_path, f"[arms.a]\n[measure]\n{quantity} = {{ episode_frames = 0 }}")
    assert load_study(path).measures[quantity].game == {"episode_frames": 0}


def test_ladder_goes_from_blog_to_fast():
    configs = get_configs("blog-ladder")
    first, *_, last = configs.values()
    assert (first.preset, last.preset, first.ratio_clip) == ("blog", "fast", 0)
    assert last.network == PGConfig().network
    assert len(set(configs.values())) == len(configs)
    assert configs["parallel"] == get_configs("blog-corrected")["blog"]


def test_list_studies(capsys):
    assert main(["study"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:-1]]
    assert sorted(listed) == list_shipped_names()
    assert "blog-stuck" in listed


@pytest.mark.slow
def test_help_imports_no_heavy_library():
    script = (
        "import atexit, sys\n"
        "heavy = {'tensorflow', 'dask', 'distributed', 'scipy', 'joblib'}\n"
        "atexit.register(lambda: print(sorted(heavy & set(sys.modules))))\n"
        "from keras_pong.cli import main\n"
        "main(['study', '--help'])"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "--scheduler" in process.stdout
    assert process.stdout.endswith("[]\n")
