"""Tells URLs from paths."""

import os
import re

Location = str | os.PathLike[str]
"""A local path, or an fsspec URL such as s3://bucket/run."""


def url_in(location: Location) -> str | None:
    """Returns the URL, or None for a local path. One that was a `Path` gets its slash back."""
    match = re.fullmatch(r"([A-Za-z][A-Za-z0-9+.-]+):(/+)(.*?)/*", os.fspath(location), re.DOTALL)
    if not match:
        return None
    scheme, slashes, rest = match.groups()
    if slashes == "/":
        slashes = "///" if scheme.lower() == "file" else "//"
    return f"{scheme.lower()}:{slashes}{rest}"
