"""Candidates, how actors play them, and what is bred from their scores."""

import json

import numpy as np
import pytest
import torch

from repertory.agent.acting import snapshot
from repertory.algorithms.es import centered_ranks
from repertory.envs.make.factory import EnvFactory
from repertory.errors import InputError
from repertory.evaluation.play import finish
from repertory.extend.interface import Clock
from repertory.networks.optimizer import flatten
from repertory.runs.weights_json import to_json
from repertory.system.seeds import generation_seeds
from repertory.transport.weights import Weights
from repertory.v1.run_pb2 import TrialJob
from repertory_actor.trials import CandidatePlayer
from repertory_learner.training import Training
from tests.builders import CPU, TOYS, copies_for, game, plan_for
from tests.learning import Above, assert_learns

FAMILY = {"name": "ga", "population": 30, "elites": 5, "offspring": [10, 5, 4, 3, 2, 1]}


def played(training, copies=None):
    """The report of the next generation, as one job."""
    plan, generation = training.plan, training.counters.updates
    seeds = generation_seeds(plan.config.seed, generation, plan.mode.trials.episodes)
    job = TrialJob(
        generation=generation, candidates=range(plan.mode.trials.candidates), seeds=seeds
    )
    count = copies or len(seeds) * plan.mode.trials.candidates
    factory = EnvFactory(plan.config.env, seeds_each=True)
    weights = Weights.of(snapshot(training.trainer.population))
    return finish(
        CandidatePlayer(plan).play(job, weights, copies_for(plan, count, factory=factory))
    )


def evolve(plan, generations, after_update=lambda training: None):
    training = Training(plan, CPU)
    for _ in range(generations):
        report, clock = played(training), training.clock()
        training.count([report], epoch=1)
        scores = torch.tensor(report.episodes.returns).view(plan.mode.trials.candidates, -1).mean(1)
        training.learn(scores, clock)
        if after_update(training):
            break
    return training


def bred(algo, scores):
    """The first two generations, the first of which gets these scores."""
    training = Training(plan_for("Match", algo=algo), CPU)
    population, everyone = training.trainer.population, range(len(scores))
    first = population.candidates(0, everyone)
    training.learn(torch.tensor(scores), training.clock())
    return first, population.candidates(1, everyone), training


@pytest.mark.parametrize("algo", ["ga", "es"])
@pytest.mark.parametrize("actions", ["box", "discrete", "multi_discrete", "multi_binary"])
def test_every_kind_of_action_is_evolved(algo, actions):
    plan = plan_for("Match", {"actions": actions}, algo={"name": algo, "population": 32})
    assert_learns(plan, 25, Above(4.5), train=evolve)


def test_candidates_keep_to_masks_and_can_have_a_memory():
    assert_learns(plan_for("Forbidden", algo="ga"), 15, Above(4.5), train=evolve)
    keys = {"algo": {"name": "ga", "population": 16, "trials": 4}, "network__lstm": 4}
    assert_learns(plan_for("Recall", algo__mutation=0.3, **keys), 6, 1, train=evolve)


def test_elites_pass_on_unchanged_and_offspring_follow_rank():
    first, second, training = bred(FAMILY | {"mutation": 0.01}, np.arange(30.0))
    ranked = first.flip(0)
    assert torch.equal(second[:5], ranked[:5])
    parents = torch.cdist(second[5:], ranked).argmin(1)
    assert parents.bincount().tolist() == [10, 5, 4, 3, 2, 1]
    assert (second[5:] - ranked[parents]).std().item() == pytest.approx(0.01, rel=0.1)
    assert torch.equal(flatten(training.policy.parameters()), ranked[0])


def test_crossover_takes_each_weight_from_one_of_two_parents():
    first, second, _ = bred(FAMILY | {"mutation": 1e-7, "crossover": 1}, -np.arange(30.0))
    for child in second[5:]:
        shares = ((first - child).abs() < 1e-5).float().mean(1).sort().values
        assert shares[-2:].sum().item() == pytest.approx(1)
        assert shares[-2] > 0.25


@pytest.mark.parametrize("population", [2, 3, 7, 30, 64, 1000])
def test_default_counts_make_up_any_population(population):
    elites, offspring = plan_for(
        "Match", algo={"name": "ga", "population": population}
    ).settings.counts
    assert elites + sum(offspring) == population
    assert min(elites, offspring[0]) > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algo": FAMILY | {"population": 32}}, "makes 30, but algo.population is 32"),
        ({"algo": FAMILY | {"elites": 30, "offspring": []}}, "children to at least one rank"),
        ({"algo": {"name": "es", "population": 7}}, "Make it even"),
        ({"algo": "es", "replay__prioritized": True}, "stores no experience"),
        ({"generations": 3}, "generations is for evolution"),
    ],
)
def test_config_that_cannot_evolve_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        plan_for("Match", **keys)


def test_game_is_refused():
    with pytest.raises(InputError, match="takes no game"):
        plan_for(game("Twins"), algo="ga")


def test_mutation_follows_its_schedule_down_to_its_floor():
    algo = {"name": "ga", "mutation": 0.4, "mutation_decay": 0.5, "least_mutation": 0.06}
    settings = plan_for("Match", algo=algo | {"mutation_schedule": "multiplicative"}).settings
    assert [settings.next_mutation(Clock(0, n, 0)) for n in range(3)] == [0.2, 0.1, 0.06]


def test_ranks_ignore_scale_and_share_ties():
    ranks = centered_ranks(torch.tensor([1e9, 2.0, 2.0, -3.0, 5.0]))
    assert ranks.tolist() == [0.5, -0.125, -0.125, -0.5, 0.25]


def test_mirrored_pairs_find_the_slope():
    training = Training(plan_for("Match", algo={"name": "es", "population": 4000}), CPU)
    before = training.trainer.optimizer.flat.clone()
    candidates = training.trainer.population.candidates(0, range(4000))
    torch.testing.assert_close(candidates[::2] + candidates[1::2], 2 * before.expand(2000, -1))
    slope = torch.tensor([1.0, -1.0]).repeat(len(before))[: len(before)]
    training.learn(candidates @ slope, training.clock())
    torch.testing.assert_close(training.trainer.optimizer.flat, before + 0.03 * slope)


@pytest.mark.parametrize("name", ["Match", "CartPole-v1", "three_toys"])
def test_batched_candidates_score_as_each_would_alone(name):
    training = Training(plan_for(name, algo={"name": "ga", "population": 6, "trials": 2}), CPU)
    together, alone = played(training).episodes, played(training, copies=1).episodes
    assert together.returns == pytest.approx(alone.returns, abs=1e-4)
    assert len(together.returns) == 12


def test_generation_shares_its_seeds_and_the_next_has_others():
    algo = {"name": "es", "population": 4, "trials": 3, "mutation": 1e-12}
    training = Training(plan_for("CartPole-v1", algo=algo, env__max_episode_steps=100), CPU)
    scores = []
    for training.counters.updates in range(5):
        returns = np.reshape(played(training).episodes.returns, (4, 3))
        assert (returns == returns[0]).all()
        scores.append(tuple(returns[0]))
    assert len(set(scores)) > 1


@pytest.mark.parametrize(
    ("rule", "length", "score"),
    [({}, 20, -14), ({"give_up_after": 4}, 7, -1), ({"give_up_below": -2.5}, 9, -3)],
)
def test_hopeless_episode_is_cut_short_and_keeps_what_it_earned(rule, length, score):
    plan = plan_for("Fading", {"length": 20}, algo={"name": "es", "population": 2, **rule})
    report = played(Training(plan, CPU))
    assert (report.episodes.lengths, report.episodes.returns) == ([length] * 2, [score] * 2)
    assert report.steps == 2 * length


def test_normaliser_sees_only_copies_that_are_playing():
    plan = plan_for("Counting", {"length": 4, "stagger": 2}, algo={"name": "es", "population": 2})
    seen = [1, 2, 3, 1, 2, 3, 4, 5]
    _, mean, variance = evolve(plan, 1).normalizer.state["observation"]
    assert (mean, variance) == pytest.approx((np.mean(seen), np.var(seen)))


@pytest.mark.parametrize("algo", ["ga", "es", "ppo", "td3"])
def test_exported_json_starts_a_run_with_the_same_weights(algo, tmp_path):
    source = Training(plan_for("Match", algo=algo), CPU)
    (path := tmp_path / "weights.json").write_text(to_json(source.checkpoint()))
    warm = Training(plan_for("Match", algo=algo, warm_start=str(path), seed=9), CPU)
    np.testing.assert_equal(snapshot(warm.policy), snapshot(source.policy))
    if algo == "ga":
        elite = warm.trainer.population.candidates(0, [0])[0]
        assert torch.equal(elite, flatten(source.policy.parameters()))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([1, 2], "is not what `repertory export` writes"),
        ({"format": 1}, "has no 'weights'"),
        ({"format": 2}, "has format 2"),
        ({"format": 1, "weights": {"a": [[1], [1, 2]]}}, "is not what"),
        ({"format": 1, "weights": {"a": [None]}}, "a has something that is no finite number"),
        ({"format": 1, "weights": {"a": [1]}}, "does not fit"),
    ],
)
def test_json_that_holds_no_such_policy_is_refused(document, message, tmp_path):
    (path := tmp_path / "weights.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        plan_for("Match", algo="ga", warm_start=str(path))


def test_exported_json_is_strict_even_with_infinite_bounds():
    text = to_json(Training(plan_for("Match", algo="ga"), CPU).checkpoint())
    assert json.loads(text, parse_constant=pytest.fail)["spaces"]["observation"]["low"] is None


@pytest.mark.parametrize("algo", ["ga", "es"])
def test_frozen_parameters_stay_frozen(algo):
    module = f"{TOYS.with_name('modules.py')}:HalfFrozen"
    plan = plan_for("Match", algo={"name": algo, "population": 8}, network__module=module)
    before, after = (snapshot(evolve(plan, n).policy.torso.own.module) for n in (0, 2))
    assert [name for name in before if np.array_equal(before[name], after[name])] == ["0.weight"]
