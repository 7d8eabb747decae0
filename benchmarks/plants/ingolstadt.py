"""The traffic lights of RESCO's maps of Ingolstadt, in sumo-rl, for one hour of the afternoon.

Some lanes before a stop line are a metre long, and sumo-rl's sensors end with them. A signal that
went by those alone would gain by never serving the road behind. So each signal also counts the
vehicles that will reach it next, with those that wait to enter the map, and pays for their delay.
"""

import os
import statistics
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from gymnasium.spaces import Box

BEGIN, SECONDS, STEP_SECONDS = 57_600, 3_600, 5
YELLOW_SECONDS = 3  # As in the maps' own programs.
HALTED_SPEED, NEAR_METRES = 0.1, 50
HALTED, NEAR, FAR = KINDS = range(3)


class Signals:
    """A parallel game, in which each signal chooses its next green phase.

    With `fixed`, the map's own programs run, and actions are ignored. An episode's last `info` has
    `delay`, the mean seconds that a vehicle has lost.
    """

    def __init__(self, city, fixed=False):
        import sumo

        os.environ.update(SUMO_HOME=sumo.SUMO_HOME, LIBSUMO_AS_TRACI="1")
        import sumo_rl  # It reads those two variables.

        files = Path(sumo_rl.__file__).parent / "nets/RESCO" / city / city
        self._demand = len(ElementTree.parse(f"{files}.rou.xml").findall("trip"))
        self._folder = tempfile.TemporaryDirectory()
        self._trips = Path(self._folder.name, "trips.xml")
        self._env = sumo_rl.SumoEnvironment(
            f"{files}.net.xml",
            f"{files}.rou.xml",
            begin_time=BEGIN,
            num_seconds=SECONDS,
            delta_time=STEP_SECONDS,
            yellow_time=YELLOW_SECONDS,
            fixed_ts=fixed,
            reward_fn=lambda _: 0,
            add_system_info=False,
            add_per_agent_info=False,
            sumo_warnings=False,
            additional_sumo_cmd=f"--tripinfo-output {self._trips} "
            "--tripinfo-output.write-unfinished --tripinfo-output.write-undeparted",
        )
        self.possible_agents = self.agents = list(self._env.ts_ids)

    def observation_space(self, agent):
        signal = self._env.traffic_signals[agent]
        size = signal.observation_space.shape[0] + len(KINDS) * len(signal.lanes)
        return Box(0, np.inf, (size,), np.float32)

    def action_space(self, agent):
        return self._env.action_spaces(agent)

    def reset(self, seed=None, options=None):
        sensed = self._env.reset(seed=seed)
        lights = self._env.sumo.trafficlight
        self._lane_of_link = {
            agent: [signal.lanes.index(lane) for lane in lights.getControlledLanes(agent)]
            for agent, signal in self._env.traffic_signals.items()
        }
        observations, _ = self._survey(sensed)
        return observations, {}

    def step(self, actions):
        sensed, _, ends, _ = self._env.step(actions)
        observations, rewards = self._survey(sensed)
        is_over = ends["__all__"]
        info = {"delay": self._mean_delay()} if is_over else {}
        terminated, truncated, infos = (
            dict.fromkeys(self.agents, value) for value in (False, is_over, info)
        )
        return observations, rewards, terminated, truncated, infos

    def close(self):
        self._env.close()
        self._folder.cleanup()

    def _survey(self, sensed):
        """Each signal's observation, and its reward: minus the minutes that its vehicles lose."""
        simulation, vehicles = self._env.sumo.simulation, self._env.sumo.vehicle
        signals = self._env.traffic_signals
        counts = {agent: np.zeros((len(KINDS), len(signals[agent].lanes))) for agent in signals}
        rewards = dict.fromkeys(signals, 0.0)
        outside = set(simulation.getPendingVehicles())
        for vehicle in (*vehicles.getIDList(), *outside):
            if not (ahead := vehicles.getNextTLS(vehicle)):
                continue
            agent, link, metres, _ = ahead[0]
            speed = 0 if vehicle in outside else vehicles.getSpeed(vehicle)
            kind = HALTED if speed < HALTED_SPEED else NEAR if metres < NEAR_METRES else FAR
            counts[agent][kind, self._lane_of_link[agent][link]] += 1
            lost = 1 - speed / vehicles.getAllowedSpeed(vehicle) if speed else 1
            rewards[agent] -= lost * STEP_SECONDS / 60
        observations = {
            agent: np.append(sensed[agent], np.log1p(counts[agent])).astype(np.float32)
            for agent in signals
        }
        return observations, rewards

    def _mean_delay(self):
        """Over every trip of the hour, so that a blocked entrance cannot look good."""
        self._env.close()  # Only then does SUMO write the trips that have not ended, or begun.
        trips = ElementTree.parse(self._trips).findall("tripinfo")
        if len(trips) != self._demand:
            raise RuntimeError(f"SUMO reports {len(trips)} of the map's {self._demand} trips.")
        return statistics.fmean(
            float(trip.get("timeLoss")) + float(trip.get("departDelay")) for trip in trips
        )
