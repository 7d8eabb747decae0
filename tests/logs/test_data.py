"""Logged episodes from each source, those that do not fit, and what is learned from them alone."""

import numpy as np
import pytest
from gymnasium import spaces

import repertory
from repertory.errors import InputError
from repertory.experience.rows import FIRST, STEP, TERMINATED, TRUNCATED
from repertory_learner.modes.assembly import BatchAssembly
from repertory_learner.training import Training
from tests.builders import CPU, Rollout, fit_offline, plan_for, score_of, windows_in
from tests.logs.rows import rows_of
from tests.toys import Match

GOOD = {
    "observations": [[1], [-1], [1]],
    "actions": [[9], [3]],
    "rewards": [1, 1],
    "terminated": False,
}


@pytest.fixture
def save(tmp_path):
    def save(episodes, env=None):
        env = env or Match()
        repertory.save_demonstrations(
            tmp_path / "d.npz", episodes, env.observation_space, env.action_space
        )
        return str(tmp_path / "d.npz")

    return save


def logged(kind, share_right):
    """Of a controller that mostly takes the other sign's action."""
    env, rng = Match(kind), np.random.default_rng(0)
    for seed in range(200):
        seen, actions, rewards = [env.reset(seed=seed)[0]], [], []
        for _ in range(5):
            actions.append(
                np.array(
                    env.answers[env.sign ^ (rng.random() > share_right)], env.action_space.dtype
                )
            )
            observation, reward, *_ = env.step(actions[-1][()])
            seen.append(observation)
            rewards.append(reward)
        yield {"observations": seen, "actions": actions, "rewards": rewards, "terminated": True}


@pytest.mark.parametrize("kind", ["box", "multi_discrete"])
def test_bc_copies_the_controller_and_iql_does_better(save, kind):
    def score(algo, share_right):
        keys = {"name": algo, "learning_rate": 0.003, "batch_size": 64}
        keys |= {"gamma": 0.5} if algo == "iql" else {}
        data = save(logged(kind, share_right), Match(kind))
        plan = plan_for(
            "Match", {"actions": kind}, algo=keys, demonstrations=data, network__hidden=[16]
        )
        return score_of(fit_offline(plan, 20))

    assert score("bc", 1) > 4.5
    assert score("iql", 0.3) > 4.3 > 1 > score("bc", 0.3)


def test_offline_result_warms_an_online_run(save, tmp_path):
    data, path = save(logged("box", 1)), tmp_path / "a.safetensors"
    for offline, online in [("bc", "ppo"), ("iql", "sac")]:
        keys = {"algo": {"name": offline, "learning_rate": 0.01}, "network__hidden": [16]}
        (first := fit_offline(plan_for("Match", demonstrations=data, **keys), 5)).checkpoint().save(
            path
        )
        second = Training(plan_for("Match", algo=online, warm_start=str(path)), CPU)
        assert score_of(second) == pytest.approx(score_of(first))
    assert (second.trainer.critics.layers[0].weight == first.trainer.critics.layers[0].weight).all()


def test_episodes_without_their_last_observation_are_used_as_far_as_they_can_be(save):
    short = GOOD | {"observations": [[1], [-1]]}
    data = save([GOOD, short, short | {"terminated": [False, True]}])
    flags = rows_of(plan_for("Match", demonstrations=data))["flags"].tolist()
    start = FIRST | STEP
    assert flags == [start, STEP, TRUNCATED, start, TRUNCATED, start, STEP, TERMINATED]


@pytest.mark.parametrize("memory", [{}, {"gru": 4}])
def test_half_of_every_minibatch_is_demonstrations(save, memory):
    data = save([GOOD | {"rewards": [77, 77]}])
    plan = plan_for("Match", algo="sac", demonstrations=data, network=memory)
    own = windows_in(Rollout(plan).segments(), plan.layout)
    own = own[np.arange(plan.layout.spec.fetch_windows) % len(own)]
    assembly = BatchAssembly(training := Training(plan, CPU))
    is_logged = ((batch := assembly.batch(own)).reward == 77).any(0).numpy()
    assert len(is_logged) == plan.table.windows
    assert set(is_logged.reshape(plan.settings.updates_per_fetch, -1).mean(1)) == {0.5}
    assert not is_logged[assembly.fetched_places(len(is_logged))].any()
    assert training.learn(batch, training.clock()).errors.shape == is_logged.shape


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"actions": [[9], [11]]}, r"episode 1, action is \[11\] at step 1, which is outside"),
        ({"observations": [[1], [np.nan], [1]]}, "episode 1, observation is nan at step 1"),
        ({"rewards": [1, np.inf]}, "episode 1, reward is inf at step 1"),
        ({"observations": [[1, 2]] * 3}, r"episode 1, observation has shape \(3, 2\)"),
        ({"observations": [[1], [1, 2], [1]]}, "Episode 1 has no array for observation"),
        ({"actions": [["up"], ["down"]]}, "episode 1, action must be numbers"),
    ],
)
def test_episode_that_does_not_fit_is_named_with_its_field(save, change, complaint):
    with pytest.raises(InputError, match=complaint):
        save([GOOD, GOOD | change])


def test_file_that_does_not_fit_the_run_is_refused(save, tmp_path):
    data = save([GOOD])
    (text := tmp_path / "logs.bin").write_text("a,b")
    for name, keys, complaint in [
        ("Toy", {}, r"episode 0, action is \[9.\] at step 0"),
        ("Pendulum-v1", {}, r"episode 0, observation has shape \(3, 1\), and must have \(3, 3\)"),
        ("Match", {"algo": "bc", "replay__rows": 2}, "has 3 rows, and replay.rows is 2"),
        ("Match", {"demonstrations": str(text)}, "no file of episodes"),
        ("Match", {"demonstrations": "absent.npz"}, "No such file"),
    ]:
        with pytest.raises(InputError, match=f"demonstrations, .*{complaint}"):
            plan_for(name, **{"demonstrations": data} | keys)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_gives_the_same_rows_as_plain_arrays(save, tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    arrays = {key: np.float32(GOOD[key]) for key in ("observations", "actions", "rewards")}
    buffer = EpisodeBuffer(
        **arrays, terminations=[False, False], truncations=[False, True], infos={}
    )
    both = {"observation_space": Match.observation_space, "action_space": spaces.Box(2, 10, (1,))}
    minari.create_dataset_from_buffers("match/mine-v0", [buffer], **both)
    plans = (plan_for("Match", demonstrations=x) for x in ("minari:match/mine-v0", save([GOOD])))
    theirs, ours = (rows_of(plan) for plan in plans)
    assert theirs.tobytes() == ours.tobytes()
    with pytest.raises(InputError, match="minari download match/other-v0"):
        plan_for("Match", demonstrations="minari:match/other-v0")
