from contextlib import ExitStack

import pytest

from tests.actor.outside.batchers import LONE, benched, outside_plan


@pytest.fixture
def bench_for(service_loop):
    with ExitStack() as cleanup:

        def bench_for(spaces=LONE, credit=1000, auth=None, **keys):
            plan = outside_plan(spaces, **keys)
            return cleanup.enter_context(benched(service_loop, plan, credit, auth))

        yield bench_for
