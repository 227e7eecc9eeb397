"""A saved object is a ZIP file: `lspi.json`, and the arrays it refers to as `.npy` members."""

import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lspi._utils.arrays import Array
from lspi.storage.codec import Decoder, Encoder, NeedsUser

FORMAT_VERSION = 2
_HEADER = "lspi.json"


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole, and never before."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it exists and is not a regular file")
    draft = target.with_name(f".lspi-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # A private file stays private.
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write(path: str | PathLike[str], value: Any) -> None:
    encoder = Encoder()
    content = encoder.encode(value)
    if content["$type"] == "function" or (content["$type"] == "Dataset" and encoder.functions):
        raise TypeError("cannot save a function: files hold no code")
    header = {"format": "lspi", "version": FORMAT_VERSION, "content": content}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as bundle:
        # Members carry no date, so equal objects give equal files.
        bundle.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
        for number, array in enumerate(encoder.arrays):
            with bundle.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(
    path: str | PathLike[str],
    *,
    expected: str | None = None,
    functions: Sequence[Any] = (),
    trusted: Sequence[str] = (),
    only: Sequence[str] = (),
) -> Any:
    """With `only`, a list of just those fields of the object, whose other arrays stay unread."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as bundle:
                header = _header(bundle, path, expected)
                decoder = Decoder(header["version"], partial(_array, bundle), functions, trusted)
                content = header["content"]
                return decoder.decode([content["value"][key] for key in only] or content)
        except (NeedsUser, ImportError, MemoryError):  # The file is not at fault.
            raise
        except Exception as error:  # A damaged file can fail in any of its parsers.
            raise ValueError(
                f"{path} is not an lspi file, or is cut short or damaged: {error}"
            ) from error


def kind_of(path: str | PathLike[str]) -> str | None:
    """The name of the type that a file holds. None if it cannot be read."""
    try:
        with zipfile.ZipFile(path) as bundle:
            return json.loads(bundle.read(_HEADER))["content"]["$type"]
    except (zipfile.BadZipFile, ValueError, LookupError, TypeError):
        return None


def _header(bundle: zipfile.ZipFile, path: str | PathLike[str], expected: str | None) -> Any:
    header = json.loads(bundle.read(_HEADER))
    if header["format"] != "lspi":
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > FORMAT_VERSION:
        raise NeedsUser(
            f"{path} has format version {header['version']}, newer than this release's "
            f"{FORMAT_VERSION}: upgrade lspi"
        )
    kind = header["content"]["$type"]
    if expected not in (None, kind):
        raise NeedsUser(f"{path} holds {kind}, not a {expected}: open it with lspi.load")
    return header


def _array(bundle: zipfile.ZipFile, number: int) -> Array:
    with bundle.open(f"{number}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # Reaching the end is also what verifies the checksum.
            raise ValueError(f"array {number} is longer than its header says")
    return array
