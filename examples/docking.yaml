# A random boat never finds the dock from 12 away, so training starts near it.
env: docking.py:Docking
steps: 30_000
log_steps: 1_000
collect: {streams: 16, block_length: 64}
curriculum:
  - {set: {distance: 1.5}, until: {success_rate: 0.7}}
  - {set: {distance: 3}, until: {success_rate: 0.7}}
  - {set: {distance: 6}, until: {success_rate: 0.7}}
  - {set: {distance: 12}}
evaluation:
  every: 3_000
  measure: success_rate
  scenarios:
    current: {env.kwargs.current: 0.15}
    far: {env.kwargs.distance: 20}
