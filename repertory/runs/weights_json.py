"""A policy's weights as plain JSON. docs/reference/formats.md has the layout."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from repertory.config.kept_code import as_named
from repertory.config.schema import NormalizeConfig
from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.runs.checkpoint import Checkpoint

FORMAT = 1

_MAX_BYTES = 2**30
_SCALING = ("deviations", "observation_clip")
_BAD_CONTENT = (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError)
_PARTS = {"weights": "policy", "normalizer": "normalizer"}


def to_json(checkpoint: Checkpoint, about: Mapping[str, Any] | None = None) -> str:
    """Formats a checkpoint's policy. `about` has further entries, which go before the numbers."""
    config = as_named(json.loads(checkpoint.config))
    document = {
        "format": FORMAT,
        "algorithm": config["algo"]["name"],
        "network": config["network"],
        "spaces": json.loads(checkpoint.spaces, parse_constant=lambda _: None),
    }
    normalize = NormalizeConfig.model_validate(config["normalize"])
    if normalize.codes:
        document["codes"] = normalize.codes
    document |= {key: getattr(normalize, key) for key in _SCALING}
    document |= about or {}
    for key, part in _PARTS.items():
        tensors = checkpoint.parts.get(part, {})
        document[key] = {name: tensors[name].tolist() for name in sorted(tensors)}
    return json.dumps(document, allow_nan=False) + "\n"


def read_parts(path: Path) -> tuple[dict[str, dict[str, Array]], dict[str, Any]]:
    """Returns a file's tensors as a checkpoint's parts, and what it has of the run's config."""
    try:
        if (size := path.stat().st_size) > _MAX_BYTES:
            raise InputError(
                f"{path} has {size:,} bytes, and weights as JSON may have {_MAX_BYTES:,}. "
                "Name the run's folder or its checkpoint."
            )
        with path.open("rb") as file:
            document = json.loads(file.read(size or _MAX_BYTES))  # A pipe has no size.
        if (stamp := document["format"]) != FORMAT:
            raise InputError(
                f"{path} has format {stamp!s:.20}, and this release reads format {FORMAT}. "
                "Upgrade Repertory."
            )
        config = {key: document[key] for key in document.keys() & {"network"}}
        config["algo"] = {"name": document.get("algorithm")}
        config["normalize"] = {key: document[key] for key in _SCALING if key in document}
        config["normalize"]["codes"] = list(map(str, document.get("codes", ())))
        config["policy_keys"] = list(map(str, document.get("policy_keys", ())))
        given = {"policy": document["weights"], "normalizer": document.get("normalizer", {})}
        parts = {
            part: {name: np.array(values, np.float64) for name, values in tensors.items()}
            for part, tensors in given.items()
        }
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except _BAD_CONTENT as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else f"{error!s:.200}"
        raise InputError(f"{path} is not what `repertory export` writes: {cause}.") from None
    for name, array in (parts["policy"] | parts["normalizer"]).items():
        if not np.isfinite(array).all():
            raise InputError(f"{path}: {name} has something that is no finite number.")
    return parts | {"trainer": {}}, config
