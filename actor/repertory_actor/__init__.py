"""The actor: steps environments, cuts experience into blocks, and works off jobs."""

import os

from repertory.system.machine import ONE_THREAD

# Before NumPy is imported, which sizes its pool once.
os.environ.update(ONE_THREAD | dict(os.environ))
