"""examples/unity_bridge.py, with the real mlagents-envs between it and a stand-in for the game."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from repertory.experience.rows import FINAL, TERMINATED, TRUNCATED, is_step
from repertory.networks.cnn import images
from tests.ports import free_port
from tests.programs import output, program
from tests.waiting import until

ROOT = Path(__file__).parents[3]


@pytest.mark.slow
def test_bridge_sends_both_rewards_and_pixels_and_runs_the_game_at_full_speed(bench_for, tmp_path):
    python = program(str(ROOT / ".venv-unity/bin/python"))
    received, config, game = (tmp_path / name for name in ("got.json", "unity.json", "game.x86_64"))
    command = shlex.join(map(str, [python, Path(__file__).with_name("unity_game.py"), received]))
    game.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    game.chmod(0o755)

    def bridge(*flags):
        script = ROOT / "examples/unity_bridge.py"
        output(python, script, game, "--port", free_port(), "--behaviour=Walk", *flags, timeout=120)

    async def finish():
        bench.batcher.close(None)

    bridge("--config", config)
    bench = bench_for(json.loads(config.read_text())["env"]["spaces"], replay={"compressed": False})
    with ThreadPoolExecutor() as pool:
        playing = pool.submit(bridge, "--address", bench.address)
        until(lambda: len(bench.returns()) >= 3 or playing.done())
        bench.run(finish())
        playing.result()

    assert bench.returns()[:3] == [33, 33, 33]
    rows = bench.rows()
    assert {TERMINATED, TRUNCATED} <= set(
        rows["flags"][rows["observation/sensor0"][:, 0] == 3] & FINAL
    )
    steps = rows[is_step(rows["flags"])]
    assert set(steps["reward"]) == {11}
    assert list(images(bench.plan.spaces)) == ["observation/sensor1"]
    assert steps["observation/sensor1"].dtype == np.uint8
    assert (steps["observation/sensor1"] == np.arange(256).reshape(16, 16)).all()
    assert steps["observation/sensor2"][0, 0, 0, 1] == np.float32(0.123456)
    sent = json.loads(received.read_text())
    assert set(sent["actions"]) == {2}
    assert sent["engine"] == {"TIME_SCALE": 20, "TARGET_FRAME_RATE": -1, "CAPTURE_FRAME_RATE": 60}
