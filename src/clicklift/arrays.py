"""Array types, the numba decorator, and flat arrays on disk."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compiles with numba on first use, caches the result on disk and releases the GIL."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def save_arrays(folder: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Writes one `.npy` file for each array. Names must be fit for file names."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def load_arrays(folder: Path) -> Arrays:
    """Memory-maps what `save_arrays` wrote, so that processes share one copy.

    The maps are copy-on-write: numba would compile every kernel a second time for read-only arrays.
    """
    return {file.stem: np.asarray(np.load(file, mmap_mode="c")) for file in sorted(folder.glob("*.npy"))}
