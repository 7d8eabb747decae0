"""The files under an fsspec URL."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from repertory.errors import InputError, RunError
from repertory.system.files import partial_of
from repertory.system.text import one_line, shortened


class StoreError(RunError):
    """The store cannot be reached, or refuses."""


def check_url(url: str) -> None:
    """A run's URL is printed and logged, so it must hold no secret."""
    if re.search(r"[*\[]", url.partition("//")[2].partition("/")[2]):
        raise InputError("fsspec takes * and [ in a URL for patterns. Choose a name without them.")
    if "?" in url or re.match(r"[^/]*//[^/@]*:[^@]*@", url):
        raise InputError(
            "The URL holds a password or a query, which logs would show. "
            "Leave it out, and give credentials as the store expects them, such as in "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )


class Store:
    def __init__(self, url: str) -> None:
        import fsspec  # Most commands do without.

        check_url(url)
        self.url, scheme = url, url.partition(":")[0]
        if scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
            raise InputError(
                f"fsspec knows no {scheme}://. Use a local folder, or s3://, gs:// or az://."
            )
        try:
            self._fs: Any
            self._fs, root = fsspec.url_to_fs(
                url, use_listings_cache=False, skip_instance_cache=True
            )
        except ImportError as error:
            cure = f"{sys.executable} -m pip install s3fs" if scheme.startswith("s3") else error
            raise InputError(f"{scheme}:// needs a package that is missing: {cure}") from None
        except Exception as error:
            raise InputError(f"Cannot use {url}: {_cause(error)}.") from None
        self._root = PurePosixPath(root)

    def names(self) -> list[str]:
        """Of all files under the URL. If it is a file's, that one is named `.`."""
        with self._trying("list"):
            found = map(PurePosixPath, self._fs.find(str(self._root)))
            return [str(path.relative_to(self._root)) for path in found if ".." not in path.parts]

    def read(self, name: str) -> bytes | None:
        with self._trying("read"):
            try:
                return bytes(self._fs.cat_file(self._place(name)))
            except FileNotFoundError:
                return None

    def write(self, name: str, content: bytes) -> None:
        with self._trying("write to"):
            if self._fs.async_impl:  # An object store shows the old content until the new is whole.
                self._fs.pipe_file(self._place(name), content)
            else:
                partial = self._with_folder(str(partial_of(Path(name))))
                self._fs.pipe_file(partial, content)
                self._fs.mv(partial, self._place(name))

    def download(self, name: str, path: Path) -> None:
        """A file that has gone since it was listed is passed over."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._trying("read"):
            try:
                self._fs.get_file(self._place(name), str(path))
            except FileNotFoundError:
                path.unlink(missing_ok=True)

    def upload(self, path: Path, name: str) -> None:
        """Not every store replaces a file at once, so the old one stays until the new is whole."""
        with self._trying("write to"):
            partial = self._with_folder(str(partial_of(Path(name))))
            self._fs.put_file(str(path), partial)
            self._fs.mv(partial, self._place(name))

    def delete(self, name: str) -> None:
        with self._trying("write to"):
            if self._fs.isfile(self._place(name)):
                self._fs.rm_file(self._place(name))

    def _place(self, name: str) -> str:
        return str(self._root / name)

    def _with_folder(self, name: str) -> str:
        place = self._root / name
        if not self._fs.async_impl:  # Those are object stores, where this would make a bucket.
            self._fs.makedirs(str(place.parent), exist_ok=True)
        return str(place)

    @contextmanager
    def _trying(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each store's library has errors of its own.
            raise StoreError(f"Cannot {verb} {self.url}: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    return shortened(one_line(str(error) or type(error).__name__), 300).rstrip(".")
