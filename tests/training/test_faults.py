"""Whatever happens, a run ends on the undisturbed bytes, or stops so that it can be resumed to them."""

import json
import os
import random
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import call_ars, leftover_processes, metrics, policy_bytes, run_ars, start_ars, wait_for_rows, wait_until
from toy_envs import Faulty, Leaky, Point, Poisoned

import ars
from ars.common.errors import Terminated
from ars.runs.checkpoint import read_checkpoint

SETTINGS = {"engine": "gym", "seed": 0, "directions": 4, "eval_episodes": 2}
COMMAND = ("train", "toy_envs:Faulty", "--seed", 0, "--directions", 4, "--eval-episodes", 2, "--logdir", "run")
COMMAND += ("--engine", "gym")


def undisturbed(iterations, env="toy_envs:Faulty", **settings):
    ars.train(env, iterations=iterations, workers=0, logdir=f"undisturbed-{iterations}", **SETTINGS | settings)
    return policy_bytes(f"undisturbed-{iterations}")


def order(fault):
    Path("trigger.new").write_text(fault)
    os.replace("trigger.new", "trigger")


def assert_resumes_to_the_undisturbed_bytes(**settings):
    Path("trigger").unlink(missing_ok=True)
    iterations = Path("run/metrics.jsonl").read_bytes().count(b"\n") + 3
    call_ars("resume", "run", "--iterations", iterations, "--workers", 0)
    assert policy_bytes("run") == undisturbed(iterations, **settings)
    assert [row["iteration"] for row in metrics("run")] == list(range(1, iterations + 1))


@pytest.mark.parametrize(
    ("fault", "named", "settings"),
    [
        ("segfault", "SIGSEGV", {}),
        ("kill", "SIGKILL", {"workers": 1}),
        ("exit", "code 7", {}),
        ("error", "ZeroDivisionError: the solver diverged", {}),
        ("error", "ZeroDivisionError", {"workers": 0}),
        ("hang", "--episode-timeout", {"episode_timeout": 3}),
    ],
)
def test_one_fault_gives_one_warning_and_the_same_bytes(fault, named, settings, capfd):
    with ars.Trainer("toy_envs:Faulty", logdir="run", **SETTINGS | {"workers": 2} | settings) as trainer:
        for row in trainer.run(iterations=6):
            if row["iteration"] == 2:
                order(f"{fault} once")
    warnings = [line for line in capfd.readouterr().err.splitlines() if line.startswith("warning")]
    assert len(warnings) == 1
    assert named in warnings[0]
    assert policy_bytes("run") == undisturbed(6)


@pytest.mark.parametrize(("fault", "shown"), [("error", "the solver diverged"), ("segfault", "in segfault")])
def test_three_failures_stop_with_the_traceback_and_the_resume_command(fault, shown):
    trainer = start_ars(*COMMAND, "--iterations", 1e6)
    wait_for_rows("run", 3)
    order(fault)
    _, stderr = trainer.communicate(timeout=60)
    assert trainer.returncode == 1
    assert shown in stderr and "toy_envs.py" in stderr and "ars resume run" in stderr
    assert read_checkpoint(Path("run/state.npz")).clock.iteration == len(metrics("run"))
    assert_resumes_to_the_undisturbed_bytes()


def test_failed_episodes_can_score_as_the_worst(capsys):
    order("error some")
    run = ars.train(
        Faulty, on_failure="worst", reset_seed="episode", iterations=3, workers=0, **SETTINGS | {"directions": 8}
    )
    failed = sum(row["failed_episodes"] for row in run.history)
    assert failed > 0
    assert run.policy.obs_count == 10 * (48 - failed)
    assert capsys.readouterr().err.count("failed three times") == 1


@pytest.mark.parametrize("settings", [{"recycle_every": 12}, {"worker_memory": 200, "env_kwargs": {"megabytes": 20}}])
def test_recycled_workers_give_the_same_bytes(settings):
    run = ars.train(Leaky, iterations=3, workers=1, **SETTINGS | settings)
    assert len(list(Path().glob("built-*"))) >= 3
    assert run.policy.params.tobytes() == ars.train(Point, iterations=3, workers=0, **SETTINGS).policy.params.tobytes()


def test_a_crash_while_the_twin_is_tried_costs_no_run(capsys):
    class FaultyAtOnce(Faulty):
        def step(self, action):
            return self.segfault() if self._order() else super().step(action)

    order("segfault once")
    run = ars.train(FaultyAtOnce, iterations=2, workers=1, **SETTINGS | {"engine": "auto"})
    assert capsys.readouterr().err.count("warning: a worker crashed") == 1
    assert run.policy.params.tolist() == ars.train(Point, iterations=2, workers=0, **SETTINGS).policy.params.tolist()


def test_a_failed_build_is_shown_once_and_writes_nothing():
    stderr = run_ars("train", "toy_envs:Unbuildable", "--workers", 3, code=1).stderr
    assert stderr.count("Traceback") == stderr.count("could not be built") == 1
    assert "no licence server" in stderr
    assert not os.listdir()


@pytest.mark.parametrize(
    ("number", "code", "workers"),
    [(signal.SIGINT, 130, 2), (signal.SIGTERM, 143, 2), (signal.SIGINT, 130, 0), (signal.SIGTERM, 143, 0)],
)
def test_a_signal_saves_the_last_iteration_and_prints_one_line(number, code, workers):
    trainer = start_ars(*COMMAND, "--iterations", 1e6, "--workers", workers, "--quiet", start_new_session=True)
    wait_for_rows("run", 5)
    os.killpg(trainer.pid, number)  # To the whole group, as a terminal does.
    _, stderr = trainer.communicate(timeout=30)
    assert trainer.returncode == code
    (line,) = stderr.partition("run folder   run\n")[2].splitlines()
    assert f"Iteration {len(metrics('run')):,} is saved. Continue with: ars resume run" in line
    assert_resumes_to_the_undisturbed_bytes()


def test_a_trainer_goes_on_after_an_interrupt_in_a_hung_episode():
    def interrupt():
        wait_until(Path("hanging").exists)
        os.kill(os.getpid(), signal.SIGINT)

    with ars.Trainer("toy_envs:Faulty", workers=2, logdir="run", **SETTINGS) as trainer:
        list(trainer.run(iterations=2))
        order("hang once")
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            list(trainer.run(iterations=5))
        assert [row["iteration"] for row in trainer.run()] == [3, 4, 5]
    assert policy_bytes("run") == undisturbed(5)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, Terminated])
def test_an_interrupted_call_hands_over_what_it_reached(stop):
    class Interrupting(Point):
        steps_taken = 0

        def step(self, action):
            self.steps_taken += 1
            if self.steps_taken == 310:
                raise stop
            return super().step(action)

    with pytest.raises(stop) as caught:
        ars.train(Interrupting, workers=0, **SETTINGS)
    assert len(caught.value.run.history) == 2


def test_a_contract_that_breaks_in_mid_run_fails_it_and_keeps_what_it_reached():
    class Late(Point):
        steps_taken = 0

        def step(self, action):
            self.steps_taken += 1
            return None if self.steps_taken == 310 else super().step(action)

    with pytest.raises(ars.RunError, match="returned None") as caught:
        ars.train(Late, workers=0, logdir="run", **SETTINGS)
    assert str(caught.value).endswith("Iteration 2 is saved. Continue with: ars.resume('run', env=...)")
    assert len(caught.value.run.history) == 2


def test_no_worker_outlives_a_killed_trainer_even_if_it_hangs_in_c(tmp_path):
    trainer = start_ars(*COMMAND, "--iterations", 1e6, "--workers", 2)
    wait_for_rows("run", 3)
    order("hang once")
    wait_until(Path("hanging").exists)
    assert len(psutil.Process(trainer.pid).children()) == 2
    trainer.kill()
    assert leftover_processes(str(tmp_path), patience=5) == []
    trainer.communicate()
    assert_resumes_to_the_undisturbed_bytes()


def test_kills_at_random_moments_lose_nothing():
    rng = random.Random(0)
    trainer = start_ars(*COMMAND, "--iterations", 1e6)
    for _ in range(4):
        wait_for_rows("run", 1)
        time.sleep(rng.uniform(0, 1.5))
        trainer.kill()
        trainer.communicate()
        trainer = start_ars("resume", "run")
    trainer.kill()
    trainer.communicate()
    assert_resumes_to_the_undisturbed_bytes()


def in_a_fork_killed_at_rename(count, action):
    """Run `action` in a child that dies by SIGKILL just before its count-th rename. Say whether it did."""
    if (child := os.fork()) == 0:
        real, calls = os.replace, iter(range(1, 10**6))
        os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == count else real(*paths)
        try:
            action()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def test_a_kill_in_the_middle_of_any_write_loses_nothing():
    expected = undisturbed(4)

    def train_then_resume():
        ars.train("toy_envs:Faulty", iterations=2, workers=0, logdir=folder, **SETTINGS)
        ars.resume(folder, iterations=4)

    for count in range(1, 99):
        folder = Path(f"killed-at-{count}")
        if not in_a_fork_killed_at_rename(count, train_then_resume):
            break
        if (folder / "config.json").exists():
            ars.resume(folder, iterations=4)
        else:
            ars.train("toy_envs:Faulty", iterations=4, workers=0, logdir=folder, **SETTINGS)
        assert policy_bytes(folder) == expected
        assert [row["iteration"] for row in metrics(folder)] == [1, 2, 3, 4]
        assert not list(folder.glob(".*.partial"))
    assert 12 < count < 98


def test_checkpoints_are_written_while_a_run_goes_on():
    trainer = start_ars(*COMMAND, "--iterations", 1e6, "--env-kwargs", '{"pause": 0.001}')
    wait_for_rows("run", 1)
    wait_until(lambda: read_checkpoint(Path("run/state.npz")).clock.iteration > 0, seconds=30)
    trainer.kill()
    trainer.communicate()


@pytest.mark.parametrize("file_size_limit", [1000, 9000])  # Too little for a checkpoint; then for more rows.
def test_a_full_disk_is_a_clear_error_and_the_checkpoint_stays(file_size_limit):
    call_ars(*COMMAND, "--iterations", 2, "--workers", 0)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))

    stderr = run_ars("resume", "run", "--iterations", 500, code=1, preexec_fn=limit).stderr
    assert "cannot write" in stderr and "Traceback" not in stderr
    assert read_checkpoint(Path("run/state.npz")).clock.iteration == len(metrics("run"))
    assert_resumes_to_the_undisturbed_bytes()


def without_roots_power_over_permissions():
    import ctypes

    drop_from_bounding_set, dac_override = 24, 1
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(drop_from_bounding_set, dac_override, 0, 0, 0):
        raise OSError("cannot drop CAP_DAC_OVERRIDE")


@pytest.mark.skipif(sys.platform != "linux", reason="drops a Linux capability")
def test_a_read_only_folder_is_a_clear_error_and_can_be_forked():
    call_ars(*COMMAND, "--iterations", 2, "--workers", 0)
    for path in [*Path("run").iterdir(), Path("run")]:
        path.chmod(0o555)
    options = {"preexec_fn": without_roots_power_over_permissions}
    assert "Make the folder writable" in run_ars("resume", "run", "--iterations", 3, code=2, **options).stderr
    run_ars("resume", "run", "--iterations", 3, "--logdir", "fork", **options)
    assert policy_bytes("fork") == undisturbed(3)
    Path("run").chmod(0o755)


@pytest.mark.parametrize("damage", ["flip", "cut", "empty", "delete"])
def test_a_damaged_state_falls_back_to_the_one_before(damage, capsys):
    ars.train("toy_envs:Faulty", iterations=3, workers=0, logdir="run", **SETTINGS)
    state = Path("run/state.npz")
    content = bytearray(state.read_bytes())
    content[len(content) // 2] ^= 1
    state.write_bytes({"flip": content, "cut": content[:-40]}.get(damage, b""))
    if damage == "delete":
        state.unlink()
    ars.resume("run", iterations=5)
    assert "previous checkpoint" in capsys.readouterr().err
    assert policy_bytes("run") == undisturbed(5)
    assert [row["iteration"] for row in metrics("run")] == [1, 2, 3, 4, 5]


def test_no_flipped_bit_in_a_state_is_misread():
    from ars.policy.npy import Unreadable
    from ars.policy.writing import to_record

    ars.train(Point, iterations=1, workers=0, logdir="run", **SETTINGS)
    content, damaged = Path("run/state.npz").read_bytes(), Path("damaged.npz")

    def essence(snapshot):
        return to_record(snapshot.state.policy).tobytes(), to_record(snapshot.best).tobytes(), snapshot.clock

    whole, refused = essence(read_checkpoint(Path("run/state.npz"))), 0
    positions = [*range(0, len(content) - 250, 23), *range(len(content) - 250, len(content))]
    for position in positions:
        damaged.write_bytes(content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :])
        try:
            assert essence(read_checkpoint(damaged)) == whole
        except Unreadable:
            refused += 1
    assert refused > len(positions) / 2


def test_falling_back_never_replays_iterations_under_later_settings():
    for folder in ("run", "whole"):
        ars.train(Point, iterations=3, workers=0, logdir=folder, **SETTINGS)
        ars.resume(folder, Point, step_size=0.3)
    Path("run/state.npz").write_bytes(b"")
    for folder in ("run", "whole"):
        ars.resume(folder, Point, iterations=5)
    assert policy_bytes("run") == policy_bytes("whole")


def test_with_both_states_damaged_the_error_says_how_to_go_on():
    ars.train("toy_envs:Point", iterations=3, workers=0, logdir="run", **SETTINGS)
    for state in Path("run").glob("state*.npz"):
        state.write_bytes(b"PK")
    with pytest.raises(ars.InputError, match=r"ars train --config run/config\.json --policy run/policy\.npy"):
        ars.resume("run")
    assert ars.train(config="run/config.json", policy="run/policy.npy").policy.obs_count == 2 * 240


def test_a_second_trainer_is_refused_until_the_first_is_gone():
    with ars.Trainer("toy_envs:Faulty", workers=0, logdir="run", **SETTINGS) as trainer:
        list(trainer.run(iterations=2))
        assert "in use" in run_ars("resume", "run", code=2).stderr
        assert len(ars.load_run("run").history) == 2
    assert_resumes_to_the_undisturbed_bytes()


@pytest.mark.parametrize(
    "poison",
    [
        {"where": "reward", "value": "nan"},
        {"where": "reward", "value": "-inf", "at": 10},
        {"where": "observation", "value": "inf"},
        {"where": "observation", "value": "nan", "at": 10},
        {"where": "observation", "value": "1e200"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("hidden", "engine"), [("none", "gym"), ("4", "gym"), ("none", "auto")])
def test_nonfinite_episodes_are_set_aside_counted_and_warned_of_once(poison, hidden, engine, capsys):
    settings = SETTINGS | {"engine": engine, "directions": 16, "hidden": hidden, "reset_seed": "episode"}
    run = ars.train(Poisoned, env_kwargs=poison, iterations=4, workers=0, logdir="run", **settings)
    set_aside = sum(row["nonfinite_episodes"] for row in metrics("run"))
    assert set_aside > 4
    assert run.policy.obs_count == 10 * (128 - set_aside)
    assert np.isfinite([*run.policy.params, *run.policy.obs_mean, *run.policy.obs_std]).all()
    assert capsys.readouterr().err.count("counted as nonfinite_episodes") == 1


def test_a_nonfinite_episode_scores_as_the_worst_of_its_batch():
    scores = []

    class Watching(ars.ARS):
        def step(self, state, clock, rng):
            inner = super().step(state, clock, rng)
            outcome = yield next(inner)
            scores.extend(zip(outcome.scores, outcome.episodes.sound, strict=True))
            raise KeyboardInterrupt

    with ars.Trainer(Poisoned, env_kwargs={"every": 4}, workers=0, seed=0, preset="none") as trainer:
        session = trainer._session
        session.plan = type(session.plan)(session.plan.settings, Watching(), session.plan.given)
        with pytest.raises(KeyboardInterrupt):
            list(trainer.run())
    assert {score for score, sound in scores if not sound} == {min(score for score, sound in scores if sound)}


def test_mostly_nonfinite_episodes_stop_the_run():
    stderr = call_ars(
        "train", "toy_envs:Poisoned", "--env-kwargs", '{"every": 1}', "--directions", 1, "--workers", 0, code=1
    ).stderr
    assert "most episodes (2 of 2)" in stderr and "NaN" in stderr and "Traceback" not in stderr


def test_other_package_versions_warn(capsys):
    ars.train(Point, iterations=1, workers=0, logdir="run", **SETTINGS)
    config = json.loads(Path("run/config.json").read_text())
    config["versions"]["numpy"] = "1.0.0"
    Path("run/config.json").write_text(json.dumps(config))
    assert len(ars.resume("run", Point, iterations=2).history) == 2
    assert "numpy 1.0.0 is now" in capsys.readouterr().err


def test_a_missing_engine_warns_and_a_run_keeps_the_generic_one(monkeypatch, capsys):
    ars.train("Pendulum-v1", iterations=1, workers=0, logdir="run", **SETTINGS | {"engine": "fast"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "ars.engines.twin.engine", None)
        assert ars.resume("run", iterations=2).config["engine_used"] == "gym"
    stderr = capsys.readouterr().err
    assert "the twin engine failed to start" in stderr and "bytes may differ" in stderr
    assert ars.resume("run", iterations=3).config["engine_used"] == "gym"
