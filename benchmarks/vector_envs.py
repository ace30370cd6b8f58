"""`fast` on Gymnasium environments with vector observations, against CartPole's target."""

from benchmarks.harness import Results, format_table, format_verdict
from benchmarks.train_and_evaluate import train_and_evaluate

SCRIPTS = ("train_dqn.py", "train_pg.py")
SEEDS = (201, 202, 203, 204, 205)  # tuning used seeds below 200
EPISODE_COUNT = 100
CARTPOLE_TARGET = 475
REFERENCE_COMMAND = "train_dqn.py"  # its time is the limit for CartPole
UNTUNED_ENVS = ("Acrobot-v1", "FrozenLake-v1")


def run_benchmark(results: Results) -> None:
    commands = [REFERENCE_COMMAND]
    commands += [_format_command(s, "CartPole-v1", seed) for seed in SEEDS for s in SCRIPTS]
    commands += [_format_command(s, env, SEEDS[0]) for env in UNTUNED_ENVS for s in SCRIPTS]
    for command in commands:
        results.measure_once(command, train_and_evaluate, command, EPISODE_COUNT)


def format_results(results: Results) -> str:
    limit, rows = results.values[REFERENCE_COMMAND]["seconds"], []
    for env in "CartPole-v1", *UNTUNED_ENVS:
        for script in SCRIPTS:
            commands = (_format_command(script, env, seed) for seed in SEEDS)
            runs = [results.values[each] for each in commands if each in results.values]
            target = ""
            if env not in UNTUNED_ENVS:
                passes = [r["score"] >= CARTPOLE_TARGET and r["seconds"] <= limit for r in runs]
                verdict = format_verdict(sum(passes) == len(SEEDS))
                target = f"{CARTPOLE_TARGET} in {limit:.0f} s, in every seed: {verdict}"
            rows.append(
                (
                    f"`{script} --env {env}`",
                    ", ".join(f"{run['score']:.4g}" for run in runs),
                    ", ".join(f"{run['steps'] / 1000:.0f}k" for run in runs),
                    ", ".join(f"{run['seconds']:.0f}" for run in runs) if target else "",
                    target,
                )
            )
    return format_table(("Command", "Mean return", "Steps", "Seconds", "Target"), rows)


def _format_command(script: str, env: str, seed: int) -> str:
    return f"{script} --env {env} --seed {seed}"
