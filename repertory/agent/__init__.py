"""An algorithm applied to one agent's spaces: the run's plan, and acting by it."""
