import numpy as np
import pytest

from repertory.transport.refusals import Malformed
from repertory.v1.experience_pb2 import Block, CopyRate
from repertory_replay.shares import Shares
from tests.replay.tables import buffer


def block(*rates, first=0, segments=1):
    each = enumerate(rates, first)
    return Block(rates=[CopyRate(id=i, segments=segments, steps_per_second=r) for i, r in each])


@pytest.mark.parametrize(
    ("rates", "weights"),
    [((30, 10), [2 / 3, 2]), ((11, 9), [1, 1]), ((999, 1), [500 / 999, 16]), ((), [1, 1])],
    ids=["shares undone", "chance ignored", "capped", "unknown"],
)
def test_weight_is_the_mean_rate_over_the_copys_own(rates, weights):
    np.testing.assert_allclose(Shares(buffer()).weights([block(*rates)], 0), [weights], rtol=1e-6)


def test_copy_that_has_gone_is_no_longer_compared_with():
    shares, slow = Shares(buffer()), block(10, first=1)
    shares.weights([block(90)], now=0)
    assert [shares.weights([slow], now)[0, 0] for now in (0, 60)] == [5, 1]


@pytest.mark.parametrize(
    "bad", [block(0), block(np.nan), block(np.inf), block(1, 1, 1), block(1, segments=0)]
)
def test_rates_that_cannot_be_are_refused(bad):
    with pytest.raises(Malformed, match="rates"):
        Shares(buffer()).weights([bad], 0)
