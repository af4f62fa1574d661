"""A signal on disk: one JSON manifest beside flat arrays."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from clicklift.arrays import Arrays, load_arrays, save_arrays
from clicklift.storage import parse_stored

_MANIFEST = "signal.json"

_Manifest = TypeVar("_Manifest", bound=BaseModel)


def write_signal(folder: Path, manifest: BaseModel, arrays: Arrays, name: str = _MANIFEST) -> None:
    save_arrays(folder, arrays)
    (folder / name).write_bytes(manifest.model_dump_json(indent=2).encode())


def read_signal(folder: Path, kind: type[_Manifest], name: str = _MANIFEST) -> tuple[_Manifest, Arrays]:
    return parse_stored(kind, (folder / name).read_bytes(), str(folder / name)), load_arrays(folder)
