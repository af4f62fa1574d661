"""KDD Cup 2012 track 2, Tencent's search ads: aggregated rows, with texts made of token ids."""

from pathlib import Path

import polars as pl

from clicklift.data.settings import SideSettings
from clicklift.importers.output import CONFIG, Imported, finish, new_log
from clicklift.importers.source import made_up_times, reading, require, require_filled, scan_tsv

_TRAINING: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(("clicks", "impressions"), pl.Int64),
    **dict.fromkeys(("display_url", "ad_id", "advertiser_id"), pl.String),  # the URL's hash can exceed int64
    **dict.fromkeys(("depth", "position"), pl.Int64),
    **dict.fromkeys(("query_id", "keyword_id", "title_id", "description_id", "user_id"), pl.UInt32),
}
_TOKEN_FILES = {
    "query": "queryid_tokensid.txt",
    "keyword": "purchasedkeywordid_tokensid.txt",
    "title": "titleid_tokensid.txt",
    "description": "descriptionid_tokensid.txt",
}
_USER_FILE = "userid_profile.txt"
_PROFILE = ("gender", "age_band")
_BATCH_ROWS = 1_000_000
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over [0, 1)


def import_kdd2012(source: Path, out: Path) -> Imported:
    """Reads `training.txt` a batch at a time; the token and user files, where present, are held whole.

    The file's order is not time, so its rows are scattered over a made-up period.
    """
    training = require(source, "training.txt")
    files = {name: training.with_name(file) for name, file in _TOKEN_FILES.items()}
    texts = [name for name, file in files.items() if file.is_file()]
    absent = [name for name in files if name not in texts]
    users = training.with_name(_USER_FILE)

    with new_log(out, CONFIG) as draft:
        tables = [_table(files[name], {f"{name}_id": pl.UInt32, name: pl.String}) for name in texts]
        if users.is_file():
            tables.append(_table(users, {"user_id": pl.UInt32, **dict.fromkeys(_PROFILE, pl.UInt8)}))
        with reading(training):
            for rows in scan_tsv(training, _TRAINING).collect_batches(chunk_size=_BATCH_ROWS):
                require_filled(rows, training, *_TRAINING)
                rows = rows.with_columns(pl.col("user_id").replace(0, None))
                for table in tables:
                    rows = rows.hstack(_look_up(table, rows[table.columns[0]]))
                rows = rows.with_columns(
                    *(pl.col(name).str.replace_all("|", " ", literal=True) for name in texts),
                    pl.selectors.unsigned_integer().cast(pl.String),
                    timestamp=made_up_times((pl.int_range(pl.len()) + draft.rows) * _GOLDEN % 1),
                )
                if "query" in absent:  # as one word, it still has the query's counters
                    rows = rows.with_columns(query="q" + pl.col("query_id"))
                draft.append(rows.drop(f"{name}_id" for name in {"query", *texts}))

        notes = ["Imported from KDD Cup 2012 track 2, which has no times: the timestamps are made up."]
        notes += [f"{_TOKEN_FILES[name]} is absent, so its id stands for each {name}." for name in absent]
        return finish(
            draft,
            out,
            context=SideSettings(categorical=_PROFILE if users.is_file() else ()),
            ad=SideSettings(
                categorical=("display_url", *(f"{name}_id" for name in absent if name != "query")),
                text=("keyword",) if "keyword" in texts else (),
            ),
            notes=tuple(notes),
        )


def _table(file: Path, schema: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    """The file sorted by its first column, the id."""
    key = next(iter(schema))
    with reading(file):
        table = scan_tsv(file, schema).collect()
    require_filled(table, file, key)
    return table if table[key].is_sorted() else table.sort(key, maintain_order=True)


def _look_up(table: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """The other columns for each id, null where it is unknown. A join would hash the table for each batch."""
    keys = table[ids.name]
    place = keys.search_sorted(ids, side="left").clip(upper_bound=max(0, len(keys) - 1))
    found = pl.when(keys.gather(place) == ids).then(place) if len(keys) else place.clear(len(ids))
    return table.drop(ids.name).select(pl.all().gather(found))
