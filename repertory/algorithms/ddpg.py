"""Deep deterministic policy gradients (Lillicrap et al. 2016).

TD3 is DDPG and three additions, so this is td3.py's update with all three turned off.
"""

import dataclasses

from repertory.algorithms import td3
from repertory.config.types import NonNegative, Size


class DDPGSettings(td3.TD3Settings):
    critics: Size = 1
    target_noise: NonNegative = 0.0
    policy_delay: Size = 1


ALGORITHM = dataclasses.replace(td3.ALGORITHM, settings=DDPGSettings)
