"""The learner: the one training loop, whatever the algorithm."""

import os

# Before torch loads OpenMP. Its threads otherwise spin for milliseconds at every operation when
# one of them has lost its core, and on a busy machine an update then takes a hundred times as long.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
