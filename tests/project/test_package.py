"""The package as users install it: from a wheel or a git URL, away from the checkout, with no extra."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT

VIZ = ("matplotlib", "imageio", "imageio_ffmpeg", "pygame")
EXTRAS = (*VIZ, "mujoco", "tensorboardX", "ray", "cmaes", "optuna", "onnx", "opensim")


def run(*command, code=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=250, **options)
    assert result.returncode == code, result.stdout + result.stderr
    return result


def install(kind, folder):
    """Install a copy of the sources into `folder/site`, and return a way to run its `ars` command."""
    source, site = folder / "source", folder / "site"
    shutil.copytree(ROOT / "ars", source / "ars", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if kind == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", source)  # The wheel is built from the sdist.
        (requirement,) = source.glob("dist/*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t"],
        ):
            run("git", *words, cwd=source)
        requirement = f"git+file://{source}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        requirement,
    )
    shutil.rmtree(source)
    # The dependencies are this environment's own. This hides the extras among them, in workers too.
    (site / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({EXTRAS!r}))\n")
    environment = os.environ | {"PYTHONPATH": str(site)}
    assert run(sys.executable, "-c", "import ars; print(ars.__file__)", env=environment).stdout.startswith(str(site))
    assert (site / "ars" / "py.typed").exists()
    return lambda *words, code=0: run(
        site / "bin" / "ars", *words, code=code, env=environment | {"ARS_TEST_MARK": os.environ["ARS_TEST_MARK"]}
    )


def test_a_git_url_installs_and_trains(tmp_path):
    ars = install("git", tmp_path)
    assert "engine       twin" in ars("train", "CartPole-v1", "--iterations", 1).stderr


def test_the_wheel_solves_the_pendulum_and_names_each_missing_extra(tmp_path):
    ars = install("wheel", tmp_path)
    assert "engine       twin" in ars("train", "InvertedPendulumBulletEnv-v0", "--logdir", "run", "--seed", 0).stderr
    assert float(ars("eval", "run").stdout.split()[1].replace(",", "")) >= 950
    for words, extra in [
        ("train Hopper-v5", "mujoco"),
        ("train CartPole-v1 --algo cma", "cma"),
        ("train CartPole-v1 --ray-address local", "ray"),
        ("train CartPole-v1 --tensorboard", "tensorboard"),
        ("train ars:MuscleRun-v0", "opensim"),
        ("plot run --out curve.png", "viz"),
        ("play run --video clip.gif", "viz"),
        ("export run --format onnx --out policy.onnx", "onnx"),
        ("sweep CartPole-v1 --trials 2 --timesteps 1000", "tune"),
    ]:
        stderr = ars(*words.split(), code=2).stderr
        assert f'pip install ".[{extra}]"' in stderr and "Traceback" not in stderr, words
    assert not list(Path().glob("runs/*"))
