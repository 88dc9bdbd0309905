import os
import signal

import numpy as np
import own_code_envs
import pytest
from own_code_envs import Drift, Opaque, Rare
from support import leftover_processes

import ars
from ars.engines.twin.engine import Twin

SHORT = {"episode_length": 8, "workers": 0}


@pytest.mark.parametrize(("task", "engine"), [(Drift, "twin"), (Opaque, "gym")])
def test_it_scores_as_evaluate_does(task, engine, capsys):
    keys = ["x:last", "x:max", "odd", "absent"]
    with ars.Scorer(task, hidden=[3], **SHORT) as scorer:
        assert scorer.engine == engine and ("engine gym" in capsys.readouterr().err) == (engine == "gym")
        vectors = scorer.params + np.random.default_rng(0).standard_normal((3, scorer.params.size))
        returns = scorer(vectors, seed=4, episodes=3)
        played = scorer.play(vectors, seed=4, episodes=3, log_info=keys)
        found = ars.evaluate(scorer.policy(vectors[1]), episodes=3, seed=4, engine=engine, log_info=keys, workers=0)
    assert returns[1] == played.returns[1] == found.mean and len(set(returns)) > 1
    assert played.lengths[1] == np.mean(found.lengths) and np.isnan(played.info.pop("absent")).all()
    assert {key: values[1] for key, values in played.info.items()} | {"absent": None} == pytest.approx(found.info)


def test_statistics_change_only_when_asked_and_are_saved():
    with ars.Scorer(Drift, **SHORT) as scorer:
        before = scorer([0.1, 0.2])
        assert scorer.policy().obs_count == 0 and scorer([0.1, 0.2], update=True) == before
        assert (after := scorer([0.1, 0.2])) != before and scorer.policy().obs_count == 8
        scorer.policy([0.1, 0.2]).save("best.npy")
    with ars.Scorer(Drift, policy="best.npy", workers=0) as again:
        assert again.params.tolist() == [0.1, 0.2] and again(again.params) == after


def test_a_guard_and_a_changed_constant_give_the_real_result(monkeypatch):
    vectors = [[0, 0.75], [0, 0.5]]
    with ars.Scorer(Rare, **SHORT) as scorer, ars.Scorer(Rare, engine="gym", **SHORT) as real:
        assert (first := scorer(vectors)) == pytest.approx(real(vectors)) and first[0] > 100
        monkeypatch.setattr(own_code_envs, "GAIN", 0.5)
        assert scorer(vectors) == pytest.approx(real(vectors)) and scorer(vectors)[1] < first[1]
        assert scorer.engine == "twin"
        scorer([vectors[0]] * 32)
        assert scorer.engine == "gym"


def test_a_failed_audit_leaves_the_twin(monkeypatch, capsys):
    monkeypatch.setattr(Twin, "audit", lambda *_: "the reward differs")
    with ars.Scorer(Drift, **SHORT) as scorer, ars.Scorer(Drift, engine="gym", **SHORT) as real:
        assert scorer([0.1, 0.2]) == real([0.1, 0.2]) and scorer.engine == "gym"
    assert "fails its audit: the reward differs" in capsys.readouterr().err
    with ars.Scorer(Drift, engine="twin", **SHORT) as scorer, pytest.raises(ars.RunError, match="engine='auto'"):
        scorer([0.1, 0.2])


def test_bad_input_is_named():
    with ars.Scorer(Drift, engine="gym", **SHORT) as scorer:
        for vectors, message in ([[1, 2, 3]], "rows of 2"), ([[1, 2], [1, np.nan]], "vector 1"), ("a", "of numbers"):
            with pytest.raises(ars.InputError, match=message):
                scorer(vectors)
    with pytest.raises(ars.InputError, match="closed"):
        scorer([1, 2])
    with pytest.raises(ars.InputError, match="no setting 'noise'"):
        ars.Scorer(Drift, noise=1)


def test_ctrl_c_leaves_no_process_and_the_next_call_works(tmp_path):
    scorer = ars.Scorer("own_code_envs:Drift", engine="gym", episode_length=8, workers=1)
    before, backend = scorer([0.1, 0.2]), scorer._workers.pool
    assert leftover_processes(str(tmp_path), patience=0)
    backend.wait = lambda _: os.kill(os.getpid(), signal.SIGINT) or signal.pause()
    with pytest.raises(KeyboardInterrupt):
        scorer([0.1, 0.2])
    assert not leftover_processes(str(tmp_path), patience=5)
    assert scorer([0.1, 0.2]) == before
    scorer.close()
