import gymnasium
import numpy as np

from repertory.demos.road import DASHBOARD, RoadFeatures, RoadMask


def test_features_follow_the_road_and_the_speed():
    masked = RoadMask(gymnasium.make("CarRacing-v3"))
    env = RoadFeatures(gymnasium.wrappers.FrameStackObservation(masked, 3))
    start, _ = env.reset(seed=0)
    for _ in range(55):  # Until the view has zoomed in.
        features, *_ = env.step(np.float32([0, 0.1, 0]))
    assert env.observation_space.contains(features)
    left, ahead, right, speed = features[[0, 7, 14, 15]]
    assert ahead > 1 > 0 > max(left, right) >= min(left, right) > -1
    assert speed > start[15] + 0.5
    assert 0.1 < masked.observation(env.unwrapped.state)[:DASHBOARD].mean() < 0.4
