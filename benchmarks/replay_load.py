"""Writers and a reader that drive the replay service as fast as it goes."""

import asyncio
import itertools

import grpc
import numpy as np
from gymnasium.spaces import Box, Dict

from repertory.config.draft import Draft
from repertory.experience.rows import STEP
from repertory.planning.resolve import resolve
from repertory.spaces.agent import Spaces
from repertory.v1 import replay_pb2 as pb
from repertory.v1.experience_pb2 import Block
from repertory.v1.replay_pb2_grpc import ReplayServiceStub

ROW_BYTES = 224


def td3_plan(settings):
    """TD3's table, for spaces whose rows take 224 bytes."""
    draft = Draft()
    # The environment must exist, but is never made.
    draft.update({"env": "Pendulum-v1", "algo": "td3", "env.timeout": 3600, **settings}, "load")
    observation = {"floats": Box(-1, 1, (45,)), "bytes": Box(0, 255, (3,), np.uint8)}
    plan = resolve(draft, Spaces.of(Dict(observation), Box(-1, 1, (8,))))
    assert plan.layout.dtype.itemsize == ROW_BYTES
    return plan


def block_rows(layout):
    rows = np.zeros((layout.spec.block_streams, layout.segment_rows), layout.dtype)
    for name in layout.float_fields:
        rows[name] = np.random.default_rng(0).normal(size=rows[name].shape)
    rows["flags"][:, :-1] = STEP
    return rows.tobytes()


class Load:
    """Each use opens an epoch on the same table, so a full table can be measured in turn."""

    def __init__(self, address, plan, writers=1):
        self._address, self._plan, self._writers = address, plan, writers
        self._epochs = itertools.count(1)
        self._rows = block_rows(plan.layout)
        self.inserted = self.sampled = 0

    def run(self, mix, done):
        """Inserts and samples until `done()`. Counts from zero."""
        self.inserted = self.sampled = 0
        asyncio.run(self._run(*mix, done))

    async def _run(self, ratio, fetch, done):
        layout, spec, epoch = self._plan.layout, self._plan.spec("run"), next(self._epochs)
        spec.tables[0].fetch_windows = fetch
        limiter = spec.tables[0].limiter
        limiter.ratio, limiter.warmup_steps = ratio, 0
        limiter.band = 2 * (fetch + ratio * layout.slots * layout.block_rows)
        options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
        channels = [
            grpc.aio.insecure_channel(self._address, options) for _ in range(1 + self._writers)
        ]
        learner, *writers = map(ReplayServiceStub, channels)
        await learner.OpenRun(pb.OpenRunRequest(spec=spec, epoch=epoch), wait_for_ready=True)
        work = [self._read(learner, epoch)]
        for number, stub in enumerate(writers):
            insert = stub.Insert()
            work += [self._write(stub.Attend(), insert, number), self._count(insert)]
        tasks = list(map(asyncio.create_task, work))
        while not done():
            for failed in (await asyncio.wait(tasks, timeout=0.1))[0]:
                failed.result()
        for task in tasks:
            task.cancel()
        for channel in channels:
            await channel.close()

    async def _read(self, stub, epoch):
        call, rng = stub.Learn(), np.random.default_rng(epoch)
        await call.write(pb.LearnRequest(epoch={"run_id": "run", "number": epoch}))
        async for response in call:
            self.sampled += len(self._plan.layout.windows(response.fetch.rows))
            priorities = 0.5 + rng.random(len(response.fetch.probabilities) // 4, np.float32)
            await call.write(pb.LearnRequest(acknowledge=True, priorities=priorities.tobytes()))

    async def _write(self, attend, insert, number):
        await attend.write(pb.AttendRequest(actor_id=str(number)))
        sequences, held = {}, None
        async for assignment in attend:
            if held != (held := [(lease.slot, lease.id) for lease in assignment.leases]):
                await attend.write(pb.AttendRequest(leases=assignment.leases))
            for lease in assignment.leases:
                key = (lease.slot, lease.id)
                sequences[key] = max(sequences.get(key, 0), lease.next_sequence)
            credit = assignment.slot_credit
            while due := [e for e in assignment.leases if sequences[e.slot, e.id] < credit[e.slot]]:
                request = pb.InsertRequest(run_id="run")
                for lease in due:
                    sequence = sequences[lease.slot, lease.id]
                    sequences[lease.slot, lease.id] += 1
                    identity = {
                        "epoch": assignment.epoch.number,
                        "slot": lease.slot,
                        "lease": lease.id,
                    }
                    request.blocks.append(Block(sequence=sequence, rows=self._rows, **identity))
                await insert.write(request)

    async def _count(self, insert):
        async for response in insert:
            stored = list(response.receipts).count(pb.RECEIPT_STORED)
            self.inserted += stored * self._plan.layout.block_rows
