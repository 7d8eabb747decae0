"""The time of a CarRacing generation, against a plain loop that plays the same episodes."""

import time

import gymnasium
import numpy as np
import safetensors.torch
import torch

from benchmarks.common import SEEDS, json_lines
from benchmarks.scoring import train_and_score
from benchmarks.tables import header, row
from repertory.config.draft import Draft
from repertory.envs.make.factory import EnvFactory
from repertory.planning.preflight import prepare
from repertory.system.seeds import generation_seeds

PRESET = "carracing-ga"
# A plain loop steps every copy until the last is done, so no episode is cut short here.
SETTINGS = {
    "algo.give_up_after": None,
    "env.max_episode_steps": 100,
    "evaluation.episodes": 0,
    "generations": 2,
    "keep_generations": True,
}


def second_generation(out):
    """Its seconds, steps and weights. The first has the actors' start in it."""
    first, second = (line for line in json_lines(out / "metrics.jsonl") if "worst" in line)
    weights = safetensors.torch.load((out / "generations/2.safetensors").read_bytes())
    return *(second[key] - first[key] for key in ("wall_seconds", "env_steps")), weights


def plain(seed, weights):
    """Its seconds and scores. Copies and networks are made before the clock starts."""
    draft = Draft.read(PRESET)
    draft.update(SETTINGS, "benchmark")
    plan, count = prepare(draft).plan, len(weights["scores"])
    factory, networks = EnvFactory(plan.config.env), [plan.policy() for _ in range(count)]
    for number, policy in enumerate(networks):
        policy.load_state_dict({k: weights[f"policy/{k}"][number] for k in policy.state_dict()})
    envs = gymnasium.vector.SyncVectorEnv([lambda: factory.make(0, 1)] * count)
    started, scores = time.monotonic(), np.zeros(count)
    observations, _ = envs.reset(seed=generation_seeds(seed, 1, 1) * count)
    with torch.inference_mode():
        for _ in range(SETTINGS["env.max_episode_steps"]):
            pairs = zip(networks, torch.from_numpy(observations)[:, None], strict=True)
            actions = torch.cat([policy.decide(policy.network(x), None) for policy, x in pairs])
            observations, rewards, *_ = envs.step(actions.numpy())
            scores += rewards
    return time.monotonic() - started, scores


def run():
    header("Seed", "Steps", "Repertory", "Plain loop", "Ratio", "Equal scores")
    for seed in SEEDS:
        result = train_and_score(PRESET, seed, SETTINGS, episodes=1, then=second_generation)
        ours, steps, weights = result["then"]
        theirs, scores = plain(seed, weights)
        equal = f"{np.isclose(scores, weights['scores'].numpy(), atol=0.01).sum()} of {len(scores)}"
        row(seed, steps, f"{ours:.1f} s", f"{theirs:.1f} s", f"{ours / theirs:.2f}", equal)
