"""The saved-fit format: a netCDF tree of draws with a version and one JSON attribute on its root, then a checksum."""

import hashlib
import io
import json
import os
import re
from collections.abc import Mapping

import xarray as xr

from bayesclv.records import Plain
from bayesclv.writing import path_of, replacing

FORMAT_VERSION = 3

_MARK = b"\nbayesclv SHA-256 "  # the checksum follows the netCDF content, where other readers ignore it
_FIRST_BYTES = b"\x89HDF"


def write_fit(path: str | os.PathLike[str], idata: xr.DataTree, description: Mapping[str, Plain]) -> None:
    tree = idata.copy()
    tree.attrs = {"bayesclv_format_version": FORMAT_VERSION, "bayesclv_fit": json.dumps(description)}
    content = tree.to_netcdf(engine="h5netcdf")  # in memory, as HDF5 crashes when its own write meets a full disk
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.write(_MARK + _checksum(content))


def read_fit(path: str | os.PathLike[str]) -> tuple[xr.DataTree, dict[str, Plain]]:
    file = path_of(path)
    if not file.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")

    def damaged(sign: object) -> ValueError:
        return ValueError(
            f"{str(path)!r} is cut off, damaged or not a saved fit: {sign}. Restore it from a copy, or fit again."
        )

    with file.open("rb") as opened:
        if (first := opened.read(len(_FIRST_BYTES))) != _FIRST_BYTES:
            raise damaged("it is not a netCDF file")
        content = first + opened.read()
    body, mark, checksum = content.rpartition(_MARK)
    if mark and checksum != _checksum(body):
        raise damaged("its checksum does not match")
    if not mark and not _heaps_are_whole(content):
        raise damaged("part of its text is missing")
    try:
        tree = xr.load_datatree(io.BytesIO(content), engine="h5netcdf")
        version = tree.attrs.pop("bayesclv_format_version", None)
        description = json.loads(tree.attrs.pop("bayesclv_fit")) if version in range(FORMAT_VERSION + 1) else {}
    except (OSError, ValueError, LookupError, RuntimeError, TypeError) as error:
        raise damaged(error) from None
    if version is None:
        raise ValueError(f"{str(path)!r} holds another kind of model or data: it was not saved by bayesclv.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{str(path)!r} has format version {version}, and this bayesclv reads up to {FORMAT_VERSION}. Upgrade it."
        )
    if not mark and version > 1:
        raise damaged("its checksum is missing, as when another program has rewritten it")
    if not mark and _has_blank_draws(tree):
        raise damaged("some of its draws are blank")
    return tree, description


def _checksum(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _heaps_are_whole(content: bytes) -> bool:
    """Whether the entries in each of HDF5's heaps of text fill it exactly. HDF5 never returns from a zeroed one."""

    def number(start: int, length: int) -> int:
        return int.from_bytes(content[start : start + length], "little")

    for heap in re.finditer(b"GCOL\x01\0\0\0", content):
        place, end = heap.start() + 16, heap.start() + number(heap.end(), 8)
        while place + 16 <= end:
            if not number(place, 2):  # entry 0 is the free space, and comes last
                if place + number(place + 8, 8) != end:
                    return False
                break
            place += 16 + -(-number(place + 8, 8) // 8) * 8
        if place > end:
            return False
    return True


def _has_blank_draws(tree: xr.DataTree) -> bool:
    """Format 1 has no checksum, but a parameter that varies from draw to draw is never exactly 0 in any."""
    posteriors = [group for name, group in tree.children.items() if name.endswith("posterior")]
    zeros = (variable == 0 for group in posteriors for variable in group.data_vars.values())
    return any((zero.any(["chain", "draw"]) & ~zero.all(["chain", "draw"])).any() for zero in zeros)
