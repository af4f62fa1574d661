"""A catalogue with all that one bundle can compute ahead of a request, in files that workers memory-map."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import polars as pl
import pyarrow as pa
from pydantic import BaseModel

from clicklift.arrays import Arrays, Doubles, Ints, load_arrays, save_arrays
from clicklift.catalogue.encoding import encode_ads
from clicklift.catalogue.groups import Groups
from clicklift.catalogue.source import OWNERS, typed_ads
from clicklift.checksums import checksums_of, find_damage
from clicklift.data.fields import SOURCE
from clicklift.data.values import as_id
from clicklift.errors import ClickliftError
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Side
from clicklift.ranking.sides import Encoded
from clicklift.retrieval.retriever import Index
from clicklift.storage import parse_stored

_MANIFEST = "catalogue.json"
_MAX_UNDECLARED, _MAX_VALUES = 32, 10_000  # of columns that can be filtered on without being declared


class _Manifest(BaseModel):
    format: Literal[1] = 1
    # Users' column names are not fit for file names, so arrays are numbered.
    keys: list[str]
    values: list[str]
    groups: list[str]
    encoded: int
    checksums: dict[str, str]


@dataclass(frozen=True)
class Catalogue:
    ads: pl.DataFrame
    side: Side
    bids: Doubles | None  # NaN for an ad without one; None if no ad has one
    groups: dict[str, Groups]
    index: Index | None
    encoded: int
    """How many of the ads were new or changed."""

    @classmethod
    def open(cls, folder: Path, bundle: Bundle) -> Self:
        """Checks every file against the manifest first."""
        manifest, ads, side = _read(folder, bundle)
        groups = {
            name: Groups(**load_arrays(folder / f"groups/{i}")) for i, name in enumerate(manifest.groups)
        }
        bids = ads["bid"].to_numpy() if ads["bid"].count() else None
        index = bundle.retriever.open_index(folder / "index", side) if bundle.retriever else None
        return cls(ads, side, bids, groups, index, manifest.encoded)

    def ids(self, rows: Ints) -> list[str]:
        return [self._ids[row] for row in rows.tolist()]  # `gather` plans a query, which takes far longer

    @cached_property
    def _ids(self) -> pl.Series:
        return self.ads["ad_id"]


def prepare(stored: pl.DataFrame, bundle: Bundle, folder: Path, earlier: Path | None = None) -> None:
    """Fills an empty folder. `earlier` is one that was prepared for the same bundle."""
    try:
        known = Encoded(*_read(earlier, bundle)[1:]) if earlier else None
    except ClickliftError:  # loading the ads again is how a damaged catalogue is mended
        known = earlier = None
    ads = typed_ads(stored, bundle.config).rechunk()
    side, encoded = encode_ads(ads, bundle, known)
    ads.write_ipc(folder / "ads.arrow", record_batch_size=max(ads.height, 1))
    for part, arrays in (("keys", side.keys), ("values", side.values)):
        save_arrays(folder / part, {str(i): array for i, array in enumerate(arrays.values())})
    for name, arrays in side.signals.items():
        save_arrays(folder / "signals" / name, arrays)
    grouped = _grouped_columns(stored, ads, bundle)
    for i, values in enumerate(grouped.values()):
        save_arrays(folder / f"groups/{i}", Groups.of(values)._asdict())
    if bundle.retriever:
        (folder / "index").mkdir()
        bundle.retriever.build_index(ads, side, folder / "index", earlier and earlier / "index")
    manifest = _Manifest(
        keys=[*side.keys],
        values=[*side.values],
        groups=[*grouped],
        encoded=encoded,
        checksums=checksums_of(folder),
    )
    (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")


def _read(folder: Path, bundle: Bundle) -> tuple[_Manifest, pl.DataFrame, Side]:
    file = folder / _MANIFEST
    manifest = parse_stored(_Manifest, file.read_bytes() if file.exists() else b"", str(file))
    if damage := find_damage(folder, manifest.checksums):
        raise ClickliftError(f"The catalogue {folder} is damaged: {damage}. Run `clicklift ads load` again.")

    def named(part: str, names: list[str]) -> Arrays:
        arrays = load_arrays(folder / part)
        return {name: arrays[str(i)] for i, name in enumerate(names)}

    signals = {name: load_arrays(folder / "signals" / name) for name in bundle.signals}
    side = Side(named("keys", manifest.keys), named("values", manifest.values), signals)
    ads = pl.DataFrame(pa.ipc.open_file(pa.memory_map(str(folder / "ads.arrow"))).read_all())
    return manifest, ads, side


def _grouped_columns(stored: pl.DataFrame, ads: pl.DataFrame, bundle: Bundle) -> dict[str, pl.Series]:
    """Ids and categories that have a value. Targeting needs no model, so undeclared ones count too."""
    others = {
        column.name.removeprefix(SOURCE): as_id(column)
        for column in stored
        if column.name.startswith(SOURCE) and column.approx_n_unique() <= _MAX_VALUES  # type: ignore[operator]
    }
    columns = dict([*others.items()][:_MAX_UNDECLARED])
    columns |= {name: ads[name] for name in (*OWNERS, *bundle.config.ad.categorical)}
    return {name: values for name, values in columns.items() if values.count()}
