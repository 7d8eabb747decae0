"""`env.backend: envpool`, with the real EnvPool."""

import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from repertory.agent.code_hashes import code_hashes
from repertory.config.draft import Draft
from repertory.config.schema import Config, EnvConfig
from repertory.envs.make.factory import EnvFactory
from repertory.envs.step.copies import make_copies
from repertory.errors import InputError
from repertory.evaluation.play import finish, play
from repertory.experience.rows import FIRST, TERMINATED, TRUNCATED
from repertory.planning.preflight import prepare
from repertory.rendering.camera import Camera
from repertory.spaces.agent import Stack
from tests.builders import Rollout, plan_for
from tests.learning import Above, assert_learns
from tests.waiting import until


def pool(task="CartPole-v1", count=2, **keys):
    return make_copies(EnvFactory(EnvConfig(id=task, backend="envpool", **keys)), 0, count)


def starts(copies, seeds):
    copies.reset(seeds)
    return copies.observations["observation"].tolist()


def test_cartpole_learns():
    draft = Draft.read("cartpole-ppo")
    draft.assign(["env.backend=envpool"])
    # Episodes are cut at 100 steps, and a random policy lasts about 22.
    assert_learns(prepare(draft).plan, 12, Above(90))


def test_each_copy_starts_from_its_own_seed_whatever_came_before():
    copies = pool(count=3)
    first = starts(copies, [5, 2**31 - 1, 6])
    assert len(np.unique(first, axis=0)) == 3
    copies.step(np.zeros(3, np.int64))
    assert starts(copies, [6, 5, 2**31 - 1]) == [first[2], first[0], first[1]]
    assert starts(pool(count=1), [6]) == [first[2]]
    assert copies.faults.drain() == []


def test_streams_differ_between_slots_and_run_seeds():
    seen = []
    for seed in (0, 1):
        keys = {"seed": seed, "collect": {"streams": 4, "slots": 2}}
        slots = Rollout(plan_for("CartPole-v1", env__backend="envpool", **keys)).copies.slots
        seen += [row for (its,) in slots.values() for row in its.copies.observations["observation"]]
    assert len(np.unique(seen, axis=0)) == 8


def test_evaluation_follows_from_its_seeds_not_from_the_number_of_copies():
    def lean(shown, flags):
        return (shown["observation"][:, 2] > 0).astype(np.int64)

    one, many = (finish(play(pool(count=n), lean, range(7), 500)) for n in (1, 3))
    assert one == many
    assert one.returns == one.lengths
    assert len(set(one.returns)) > 3


@pytest.mark.parametrize(("limit", "end"), [(4, TRUNCATED), (None, TERMINATED)])
def test_episode_ends_with_its_true_last_observation(limit, end):
    copies = pool(count=1, max_episode_steps=limit)
    copies.reset([0])
    steps = 0
    while copies.flags[0] in (FIRST, 0):
        x, speed, angle, turn = copies.observations["observation"][0]
        copies.step(np.zeros(1, np.int64))
        steps += 1
    assert (copies.flags[0], copies.reward[0]) == (end, 1)
    assert steps == 4 if limit else steps > 4
    moved = [x + 0.02 * speed, angle + 0.02 * turn]  # CartPole's Euler step.
    assert copies.observations["observation"][0, ::2] == pytest.approx(moved, abs=1e-6)
    copies.step(np.zeros(1, np.int64))
    assert (copies.flags[0], copies.reward[0]) == (FIRST, 0)
    assert abs(copies.observations["observation"]).max() <= 0.05


@pytest.mark.parametrize("task", ["Catch-v0", "Tetris-v0", "highway-fast-v0"])
def test_time_limit_holds_for_tasks_that_ignore_it(task):
    limited, free = pool(task, max_episode_steps=2), pool(task)
    actions, flags, same = np.ones((2, *free.spaces.action.shape), np.int64), [], []
    for copies in (limited, free):
        copies.reset([0, 1])
    for _ in range(6):
        for copies in (limited, free):
            copies.step(actions)
        flags.append(limited.flags.tolist())
        same.append(all((limited.observations[k] == v).all() for k, v in free.observations.items()))
    assert same[:3] == [True, True, False]
    assert flags == [[0, 0], [TRUNCATED] * 2, [FIRST] * 2] * 2
    assert limited.faults.drain() == []


def test_atari_has_raw_rewards_and_stacks_that_can_be_stored_as_frames():
    copies = pool("SpaceInvaders-v5", 1, max_episode_steps=150)
    assert copies.spaces.stack == Stack(4, pads_with_zeros=False)
    copies.reset([0])
    frames, rewards, episodes = [], set(), 0
    for _ in range(310):
        stack = copies.observations["observation"][0].copy()
        if copies.flags[0] == FIRST:
            frames, episodes = [stack[-1]] * 3, episodes + 1
        frames.append(stack[-1])
        np.testing.assert_array_equal(stack, frames[-4:])
        copies.step(np.ones(1, np.int64))  # Fire.
        rewards.add(float(copies.reward[0]))
    assert episodes == 3
    assert min(rewards - {0}) >= 5
    assert set(copies.infos.drain()) == {"info/lives", "final_info/lives"}


@pytest.mark.parametrize("kwargs", [{"episodic_life": True}, {"gray_scale": False}])
def test_irregular_stacks_are_stored_whole(kwargs):
    assert pool("Breakout-v5", kwargs=kwargs).spaces.stack is None


def test_task_that_only_envpool_has_is_planned():
    plan = plan_for("CheetahRun-v1", env__backend="envpool", algo="sac")
    assert [leaf.field.shape for leaf in plan.spaces.leaves] == [(8,), (9,)]
    assert code_hashes(plan.config) == {}


def test_resetting_and_closing_leave_no_threads():
    def threads():  # Ids and not a count, since those of earlier tests may end at any moment.
        return {thread.id for thread in psutil.Process().threads()}

    with closing(pool(kwargs={"num_threads": 2})) as copies:
        before = threads()
        for seed in range(20):
            copies.reset([seed, seed + 1])
        started = threads() - before
        assert len(started) >= 2
    until(lambda: len(started & threads()) <= 1)


def test_it_can_be_filmed():
    camera = Camera("CartPole-v1", own_window=True)
    copies = make_copies(EnvFactory(EnvConfig(id="CartPole-v1", backend="envpool"), camera), 0, 1)
    copies.reset([0])
    for _ in range(5):
        copies.step(np.zeros(1, np.int64))
    frames = camera.drain()
    assert np.shape(frames) == (6, 400, 600, 3)
    assert (frames[0] != frames[-1]).any()


def test_config_without_the_key_uses_gymnasium():
    env = EnvFactory(Config.model_validate_json('{"env": {"id": "CartPole-v1"}}').env).make(0, 2)
    assert type(env).__module__.startswith("gymnasium")


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ("ALE/Pong-v5", {}, r"no environment ALE/Pong-v5. Did you mean Pong-v5\?"),
        ("my_env.py:Mine", {}, "no environment my_env.py:Mine. Choose one .* remove env.backend"),
        ("TicTacToe-v1", {}, "has several players"),
        ("CartPole-v1", {"wrappers": ["FlattenObservation"]}, "env.wrappers cannot wrap"),
        ("CartPole-v1", {"kwargs": {"seed": 1}}, "env.kwargs.seed .* Set the run's seed"),
        ("Pong-v5", {"kwargs": {"reward_clip": True}}, "Set normalize.reward_clip"),
        ("Pong-v5", {"kwargs": {"frameskip": 2}}, r"Did you mean env.kwargs.frame_skip\?"),
        ("Pong-v5", {"kwargs": {"frame_skip": "two"}}, "'two'.*wrong type. Correct env.kwargs"),
        ("CartPole-v1", {"kwargs": {"from_pixels": True}}, "only supported for MuJoCo"),
    ],
)
def test_what_cannot_apply_is_refused(task, keys, message):
    with pytest.raises(InputError, match=message):
        pool(task, **keys)


def test_outside_simulator_has_no_back_end():
    draft = Draft.read("examples/outside.yaml")
    draft.assign(["env.backend=envpool"])
    with pytest.raises(InputError, match=r"env\.backend needs an environment that actors can make"):
        prepare(draft)


def test_missing_package_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(InputError, match=r"envpool extra. Install it: .* pip install envpool"):
        pool()


@pytest.mark.parametrize("name", ["envpool:CartPole-v1", "ALE/Pong-v5"])
def test_pools_that_work_at_once_give_the_rows_of_pools_stepped_in_turn(name, monkeypatch):
    sizes = {"collect__streams": 2, "collect__slots": 2, "collect__block_length": 16}
    plan = plan_for(name, algo__name="ppo", algo__minibatch_size=16, **sizes)
    rollout = Rollout(plan)
    for (group,) in rollout.copies.slots.values():
        monkeypatch.setattr(group.copies._env, "step", None)  # So that only `send` can work.
    at_once = rollout.segments()
    assert not rollout.faults()
    monkeypatch.setattr("repertory_actor.local_copies._send_ahead", lambda *_: None)
    assert at_once.tobytes() == Rollout(plan).segments().tobytes()
