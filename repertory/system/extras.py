"""Says how to install a package that only some features need."""

import importlib.util
import sys

from repertory.errors import InputError


def require_extra(extra: str, feature: str, *packages: str) -> None:
    """Refuses a feature whose packages are missing. By default, the one has the extra's name."""
    packages = packages or (extra,)
    if not all(map(importlib.util.find_spec, packages)):
        raise InputError(
            f"{feature} needs the extra repertory[{extra}]. "
            f"Install it: {sys.executable} -m pip install {' '.join(packages)}"
        )
