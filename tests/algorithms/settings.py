"""Settings with which each algorithm learns a toy in a second or two."""

COMMON = {
    "network__hidden": [16],
    "collect__streams": 4,
    "collect__block_length": 32,
    "algo__learning_rate": 0.01,
}
ONE_STEP = {**COMMON, "collect__streams": 8, "collect__block_length": 8}
BUFFER = {**COMMON, "algo__batch_size": 64, "algo__updates_per_fetch": 16}
BUFFER |= {"algo__sequence_length": 4, "algo__burn_in": 2, "algo__warmup_steps": 0}
OWN = {
    "ppo": {**COMMON, "algo__minibatch_size": 64},
    "a2c": ONE_STEP,
    "impala": ONE_STEP,
    "dqn": {**BUFFER, "algo__target_period": 8},
    "ddpg": {**BUFFER, "algo__tau": 0.1},
    "td3": {**BUFFER, "algo__tau": 0.2},
    "sac": {**BUFFER, "algo__tau": 0.1},
}
SETTINGS = {name: {"algo__name": name, **OWN[name]} for name in OWN}
DISCRETE = ["ppo", "a2c", "impala", "dqn"]
CONTINUOUS = [name for name in SETTINGS if name != "dqn"]
RAW = {"normalize__observations": False, "normalize__rewards": False}


def actions_for(algo):
    return "discrete" if algo in DISCRETE else "box"
