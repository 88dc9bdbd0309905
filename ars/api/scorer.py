"""Scoring a user's own parameter vectors, on the engine and behind the checks that training has."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ars.api.evaluate import EPISODES, SEED
from ars.common.arrays import Floats
from ars.common.errors import InputError, RunError
from ars.common.limits import MAX_BATCH_BYTES, MAX_EPISODES_PER_BATCH
from ars.common.messages import WarnOnce, note, warn
from ars.config.plan import limits_of, worker_spec
from ars.config.settings import Settings
from ars.config.signatures import showing_settings
from ars.engines.base import AUDITED_EPISODES
from ars.engines.selection import TWIN
from ars.envs.naming import EnvLike
from ars.policy.batches import numbers
from ars.policy.core import Policy, advanced
from ars.policy.statistics import STATISTICS_SETTINGS
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.rollout.measures import Measures, missing
from ars.runs.loading import PolicyLike, with_trusted_env
from ars.runs.request import new_request
from ars.training import auditing, leaks, preparing, startup
from ars.training.probing import probe
from ars.workers.group import WorkerGroup
from ars.workers.spec import WorkerSpec

_SETTINGS = (
    "env_kwargs", "wrapper", "num_envs", "fresh_env", "episode_length", "engine", "precision", "log_info", "hidden",
    "activation", "bias", "history", "recurrent", "action_filter", "controller", "action_mapping", "action_bins",
    "normalize", "variance_floor", "obs_clip", *STATISTICS_SETTINGS, "workers", "episode_timeout",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Played:
    """What `Scorer.play` returns. Each array has a value for each vector, averaged over its episodes."""

    returns: Floats  # NaN if an episode diverged.
    lengths: Floats
    info: dict[str, Floats]  # For each key of `log_info`. NaN where no step had it.


class Scorer:
    """Plays your own parameter vectors: `scorer(vectors, seed=0, episodes=1, update=False)` gives each one's return.

    The network is the one that the keywords describe, or that of `policy`. Its own `seed` draws an MLP's first weights.
    """

    _workers: WorkerGroup

    @showing_settings(_SETTINGS)
    def __init__(
        self, env: EnvLike | None = None, *, policy: PolicyLike | None = None, seed: int = 0, **settings: Any
    ) -> None:
        if unknown := settings.keys() - set(_SETTINGS):
            raise InputError(f"Scorer has no setting {min(unknown)!r}. It takes {', '.join(_SETTINGS)}.")
        if env is None and policy is None:
            raise InputError("a Scorer needs an environment, or a policy that names one.")
        given = {} if policy is None else {"policy": getattr(policy, "policy", policy)}
        request = new_request(env, None, settings | given | {"preset": "none", "seed": seed})
        self._settings = request.plan.settings
        spec = worker_spec(self._settings, request.source, self._settings.engine)
        self._is_closed, self._warn_once = False, WarnOnce()
        self._timesteps = 0
        self._unaudited: tuple[Policy, int] | None = None  # The last call's best episode.
        self._start(replace(spec, eval_env_kwargs={}, term_keys=()))
        with self._ending_workers_on_error():
            self._workers = workers = probe(self._workers, self._settings)
            self._usual_keys, self._usual_engine = spec.log_info, workers.report.engine.name
            if self.engine != TWIN and self._settings.engine == "auto":
                note(f"{spec.source} is scored on the engine {workers.report.engine}.")
            startup.note_step_cap(workers)
            startup.note_unused_precision(self._settings, workers)
            first = preparing.first_policy(request.plan, workers, request.base.policy)
            self._policy = with_trusted_env(first, workers.spec)

    @property
    def params(self) -> Floats:
        """The starting vector."""
        return self._policy.params.copy()

    @property
    def engine(self) -> str:
        """What plays the episodes, such as "twin" or "gym"."""
        return self._workers.report.engine.name

    def __call__(self, vectors: Any, seed: int = 0, episodes: int = 1, update: bool = False) -> Floats:
        return self.play(vectors, seed, episodes, update, log_info=()).returns

    def play(
        self,
        vectors: Any,
        seed: int = 0,
        episodes: int = 1,
        update: bool = False,
        log_info: Sequence[str] | str | None = None,
    ) -> Played:
        """Play each row from the resets `seed` to `seed + episodes - 1`, and return a `Played`.

        `update` merges these episodes into the observation statistics afterwards. `log_info` names keys of `info`.
        """
        if self._is_closed:
            raise InputError("this Scorer is closed. Make a new one.")
        seed, episodes, rows = SEED.checked(seed), EPISODES.checked(episodes), self._checked(vectors)
        keys = self._usual_keys if log_info is None else Settings(log_info=log_info).log_info  # type: ignore[arg-type]
        self._refuse_oversized(count := len(rows) * episodes)
        # Around zero, a job's parameters are its row exactly.
        centre = replace(self._policy, params=np.zeros(rows.shape[1]))
        seeds, groups = np.tile(seed + np.arange(episodes), len(rows)), np.arange(count) // episodes
        jobs = Jobs(seeds, np.ones(count, np.int64), rows, groups=groups)
        with self._ending_workers_on_error():
            self._prepare_workers(keys)
            played = self._play(Rollout(centre, self._workers.horizon(), noise=1.0), jobs, rows)
        if not played.sound.all():
            self._warn_once("some episodes diverged, or had NaN or infinity in them. Their vectors' returns are NaN.")
        if update:
            self._policy = advanced(self._policy, self._policy.params, played.moments())
        info = Measures(keys).reduced_in_groups(played.info, len(rows))
        for key in (key for key, values in info.items() if np.isnan(values).all()):
            self._warn_once(missing(key))
        returns = np.where(played.sound, played.returns, np.nan)
        return Played(returns.reshape(-1, episodes).mean(1), played.lengths.reshape(-1, episodes).mean(1), info)

    def policy(self, vector: Any = None) -> Policy:
        """An `ars.Policy` with this vector, by default the starting one, and the present statistics."""
        rows = self._checked(self._policy.params if vector is None else vector)
        if len(rows) != 1:
            raise InputError(f"a policy has one vector, and these are {len(rows):,}. Give one row.")
        return replace(self._policy, params=rows[0].copy(), algorithm=None)

    def close(self) -> None:
        """End the workers, after a last audit of the twin."""
        self._is_closed = True
        try:
            if self._end_workers.alive and self._unaudited and (found := self._audit()):
                warn(f"the twin fails its audit: {found}. Score what you keep again, with engine='gym'.")
        finally:
            self._end_workers()

    def __enter__(self) -> Scorer:
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        if kind is not None:
            self._unaudited = None
        self.close()

    def __repr__(self) -> str:
        return f"<Scorer for {self._workers.spec.source}, {self._policy.params.size:,} parameters, on {self.engine}>"

    def _checked(self, vectors: Any) -> Floats:
        rows, size = numbers(vectors, "the vectors"), self._policy.params.size
        if rows.ndim not in (1, 2) or rows.shape[-1] != size or not len(rows):
            raise InputError(f"the vectors are shaped {rows.shape}. Give one or more rows of {size:,} parameters.")
        if not (is_finite := np.isfinite(rows := np.atleast_2d(rows)).all(axis=1)).all():
            raise InputError(f"vector {is_finite.argmin():,} holds NaN or infinity. Give finite numbers.")
        return np.ascontiguousarray(rows, float)

    def _refuse_oversized(self, count: int) -> None:
        most = min(MAX_EPISODES_PER_BATCH, MAX_BATCH_BYTES // (16 * self._policy.network.inputs))
        if count > most:
            raise InputError(f"this call has {count:,} episodes, and the limit is {most:,}. Split it into several.")

    def _start(self, spec: WorkerSpec) -> None:
        self._workers = WorkerGroup(spec, self._settings.workers, limits_of(self._settings))
        self._end_workers = weakref.finalize(self, self._workers.pool.close)

    @contextlib.contextmanager
    def _ending_workers_on_error(self) -> Iterator[None]:
        """A notebook lives on after Ctrl-C, and so would they. The next call starts new ones."""
        try:
            yield
        except BaseException:
            self._end_workers()
            raise

    def _prepare_workers(self, keys: tuple[str, ...]) -> None:
        if not self._end_workers.alive:
            self._start(self._workers.spec)
        spec = self._workers.spec
        # Keys stay once they are compiled in, unless they have cost the engine that plays without them.
        kept = spec.log_info if self.engine == self._usual_engine else self._usual_keys
        if (wanted := tuple(dict.fromkeys([*kept, *keys]))) != spec.log_info:
            self._workers = self._workers.with_spec(replace(spec, log_info=wanted))
            if self.engine != self._usual_engine:
                self._warn_once(f"this log_info is played on another engine: {self._workers.report.engine}.")

    def _play(self, rollout: Rollout, jobs: Jobs, rows: Floats) -> Episodes:
        """A call whose audit fails is played again without the twin."""
        played = leaks.play_without_leaks(workers := self._workers, rollout, jobs)
        if self.engine != TWIN:
            return played
        best = int(np.where(played.sound, played.returns, -np.inf).argmax())
        self._unaudited = self.policy(rows[best * len(rows) // len(jobs)]), int(jobs.seeds[best])
        before, self._timesteps = self._timesteps, self._timesteps + int(played.lengths.sum())
        due = [auditing.audits_due(timesteps, workers.horizon()) for timesteps in (before, self._timesteps)]
        if (not before or due[0] < due[1]) and (found := self._audit()):
            earlier = " Earlier returns may be wrong too." if before else ""
            self._leave_twin(f"The twin fails its audit: {found}.{earlier}")
            return self._play(rollout, jobs, rows)
        workers.replayed.update(played.replayed)
        if len(jobs) >= workers.report.engine.width and (found := auditing.excess_of_replays(workers, len(jobs))):
            self._leave_twin(f"{found}.")
        workers.replayed.clear()
        return played

    def _audit(self) -> str:
        assert self._unaudited is not None
        (policy, seed), self._unaudited = self._unaudited, None
        seeds = seed + np.arange(AUDITED_EPISODES)
        return auditing.audit(self._workers, policy, seeds) if self.engine == TWIN else ""

    def _leave_twin(self, finding: str) -> None:
        if self._settings.engine != "auto":
            self._is_closed = True
            raise RunError(f"{finding} Use engine='auto', which then leaves the twin.")
        self._workers = self._workers.with_spec(self._workers.spec.cured({"left_twin": True}))
        self._usual_engine, self._unaudited = self.engine, None
        warn(f"{finding} Scoring goes on without the twin, and so more slowly.")
