"""The ads whose DSSM vectors are near a context's: through Faiss, or exactly on a GPU or in a few ads."""

import ctypes
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from clicklift.arrays import Floats, Ints
from clicklift.retrieval.postings import Mask

FILE = "neighbours.faiss"
EXACT_ADS = 5_000
"""Up to this many vectors are as quick to read as an index of them."""

_ADS_IN_A_CELL = 512
_TRAINED_ON = 40  # ads for each cell
_SCANNED_PER_WANTED = 4


class Neighbours(Protocol):
    def within(self, vector: Floats, floor: float, wanted: int, allowed: Mask | None) -> tuple[Ints, Floats]:
        """Allowed ads above the floor, and their cosines: all, or at least about the nearest `wanted`."""


def build_neighbours(vectors: Floats, folder: Path, earlier: Path | None = None) -> None:
    """Writes an inverted file of 8-bit vectors. It keeps the `earlier` one's cells if they still suit."""
    if len(vectors) <= EXACT_ADS:
        return
    import faiss

    size, width = vectors.shape
    cells = int(min(size / _ADS_IN_A_CELL, 1.5 * np.sqrt(size)))
    index: Any = faiss.read_index(str(earlier / FILE)) if earlier and (earlier / FILE).exists() else None
    if index is not None and cells / 2 <= index.nlist <= 2 * cells:
        index.reset()
    else:
        kind, metric = faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
        index = faiss.IndexIVFScalarQuantizer(faiss.IndexFlatIP(width), width, cells, kind, metric, False)
        sample = np.random.default_rng(0).choice(size, _TRAINED_ON * cells, replace=False)
        index.train(vectors[np.sort(sample)])
    index.add(vectors)
    faiss.write_index(index, str(folder / FILE))


def open_neighbours(vectors: Floats, folder: Path) -> Neighbours:
    if len(vectors) <= EXACT_ADS:
        return Exact(vectors)
    if _has_cuda():
        from clicklift.signals._device import tensor

        return OnDevice(tensor(vectors))
    import faiss

    return Cells(faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC))


@dataclass(frozen=True)
class Exact:
    vectors: Floats

    def within(self, vector: Floats, floor: float, wanted: int, allowed: Mask | None) -> tuple[Ints, Floats]:
        return _above(np.einsum("ij,j->i", self.vectors, vector), floor, allowed)  # BLAS would start threads


@dataclass(frozen=True)
class OnDevice:
    vectors: Any  # a tensor

    def within(self, vector: Floats, floor: float, wanted: int, allowed: Mask | None) -> tuple[Ints, Floats]:
        return _above((self.vectors @ self.vectors.new_tensor(vector)).cpu().numpy(), floor, allowed)


@dataclass(frozen=True)
class Cells:
    index: Any

    def within(self, vector: Floats, floor: float, wanted: int, allowed: Mask | None) -> tuple[Ints, Floats]:
        """Reads the nearest cells. Where the filter takes ads away, it reads on while more turn up."""
        import faiss

        cells, known = self.index.nlist, 0
        probes = 2 + _SCANNED_PER_WANTED * wanted * cells // self.index.ntotal
        while True:
            parameters = faiss.SearchParametersIVF()
            parameters.nprobe = probes
            _, cosines, ads = self.index.range_search(vector[None], floor, params=parameters)
            if allowed is None:
                return ads, cosines
            kept = allowed[ads]
            if kept.sum() >= min(wanted, 0.9 * len(ads)) or len(ads) == known or probes >= cells:
                return ads[kept], cosines[kept]
            probes, known = 4 * probes, len(ads)


def _above(cosines: Floats, floor: float, allowed: Mask | None) -> tuple[Ints, Floats]:
    ads = np.flatnonzero(cosines > floor if allowed is None else (cosines > floor) & allowed)
    return ads, cosines[ads]


def _has_cuda() -> bool:
    """Asks for the driver first, since importing torch costs each worker seconds and memory."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    from clicklift.signals._device import device

    return device().type == "cuda"
