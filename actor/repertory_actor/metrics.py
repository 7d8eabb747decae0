"""The actor's Prometheus metrics."""

from prometheus_client import Counter, Gauge

STEPS = Counter("repertory_actor_steps", "Environment steps collected.")
EPISODES = Counter("repertory_actor_episodes", "Training episodes finished.")
FAULTS = Counter("repertory_actor_env_faults", "Environment copies that failed and were rebuilt.")
JOBS = Counter("repertory_actor_jobs", "Jobs finished.")
RECONNECTS = Counter("repertory_actor_reconnects", "Calls to the replay service made again.")
UNRECORDED = Counter("repertory_actor_unrecorded_steps", "Steps dropped for want of credit.")
CALLS = Gauge("repertory_actor_simulators", "Simulators connected.")
WORKERS = Gauge("repertory_actor_workers", "Worker processes, each with one copy.")
SLOTS = Gauge("repertory_actor_slots", "Slots held.")
VERSION = Gauge("repertory_actor_weights_version", "Version of the weights in use.")

_TIME = Counter("repertory_actor_time_seconds", "Time, by what it was spent on.", ["stage"])
ENV_TIME = _TIME.labels("environment")
POLICY_TIME = _TIME.labels("policy")
JOB_TIME = _TIME.labels("jobs")
WAIT_TIME = _TIME.labels("waiting")
