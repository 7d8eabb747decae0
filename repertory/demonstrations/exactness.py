from repertory.logs import exactness


def require_exact(plan, episodes, rows):
    if plan.mixes_demonstrations:
        exactness.require_masks(plan.spaces, episodes, plan.config.algo.name)
    exactness.require_exact(plan.spaces, episodes, rows)
