"""Running means and variances. Each is an array of [count, mean, variance] by element."""

import numpy as np

from repertory.experience.rows import Array
from repertory.v1.experience_pb2 import Moments


def moments_of(samples: Array) -> Array:
    """From at least one sample along the first axis."""
    samples = samples.astype(np.float64)
    return with_count(len(samples), samples.mean(axis=0).ravel(), samples.var(axis=0).ravel())


def with_count(count: int, mean: Array, variance: Array) -> Array:
    return np.stack([np.full(len(mean), float(count)), mean, variance])


def merged(first: Array | None, second: Array) -> Array:
    """The parallel update of Chan et al. 1979. None stands for no samples."""
    if first is None:
        return second
    count, mean, variance = first
    new_count, new_mean, new_variance = second
    total = count + new_count
    share = new_count / total
    shift = new_mean - mean
    variance = (1 - share) * (variance + share * shift**2) + share * new_variance
    return np.stack([total, mean + share * shift, variance])


def write_moments(moments: Array, message: Moments) -> None:
    """A report's `steps` stand for the count."""
    message.mean = moments[1].tobytes()
    message.variance = moments[2].tobytes()


def read_moments(message: Moments, count: int) -> Array:
    return with_count(count, np.frombuffer(message.mean), np.frombuffer(message.variance))


def running_sums(values: Array, decay: Array, before: Array) -> Array:
    """sums[t] = decay[t] * sums[t - 1] + values[t], in log2(T) passes. Overwrites its inputs."""
    values[0] += decay[0] * before
    reach = 1
    while reach < len(values):
        values[reach:] += decay[reach:] * values[:-reach]
        decay[reach:] *= decay[:-reach]
        reach *= 2
    return values
