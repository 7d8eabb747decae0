import gymnasium
import numpy as np
import pytest

from repertory.demos.road import DASHBOARD, OnePedal, RoadFeatures, RoadMask


def test_features_follow_the_road_and_the_speed():
    masked = RoadMask(gymnasium.make("CarRacing-v3"))
    env = OnePedal(RoadFeatures(gymnasium.wrappers.FrameStackObservation(masked, 3)))
    start, _ = env.reset(seed=0)
    for _ in range(55):  # Until the view has zoomed in.
        features, *_ = env.step(np.float32([0, 0.1]))
    assert env.observation_space.contains(features)
    off_centre, ahead, width, speed = features[[0, 7, 8, 15]]
    assert abs(off_centre) < 0.5
    assert ahead > 1 > 0 > width > -1
    assert speed > start[15] + 4
    assert env.action([0.5, -0.5]) == pytest.approx([0.5, 0, 0.4])
    assert 0.1 < masked.observation(env.unwrapped.state)[:DASHBOARD].mean() < 0.4
