"""Writes the flags that one command passes on to another."""


def as_flags(**values: object) -> list[str]:
    """Returns `--name=value` for each value, `--name` for True, and nothing for None or False."""
    flags = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is not None and value is not False:
            flags.append(flag if value is True else f"{flag}={value}")
    return flags
