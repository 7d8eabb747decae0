from repertory.accelerate.choice import _has_own_code


def is_static(settings, config):
    return config.compile is True or not _has_own_code(config, settings)
