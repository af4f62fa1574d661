"""A data set in BEIR's layout, as pseudo-clicks: a document is an ad."""

import glob
from pathlib import Path

import polars as pl

from clicklift.errors import InputError
from clicklift.importers.output import CONFIG, Imported, finish, new_log
from clicklift.importers.pseudo_clicks import HOLDOUT_FROM, pseudo_clicks
from clicklift.importers.source import reading, require, require_filled, scan_tsv

MAX_CHARACTERS = 1000
"""Longer texts are cut."""
MAX_UNJUDGED = 500_000
"""Of the documents that are relevant to no query, at most this many are kept, evenly spaced."""


def import_beir(source: Path, out: Path, positive_rate: float = 0.07, seed: int = 0) -> Imported:
    """Reads `corpus.jsonl`, `queries.jsonl` and all of `qrels/*.tsv`, where a score above 0 is relevant."""
    corpus, queries_file = require(source, "corpus.jsonl"), require(source, "queries.jsonl")
    qrels = sorted(corpus.with_name("qrels").glob("*.tsv"))
    if not qrels:
        raise InputError(f"{source} has no qrels/*.tsv; name the folder into which the data set was unpacked")

    with new_log(out, CONFIG) as draft:
        relevant = pl.concat(_relevant(file) for file in qrels)
        with reading(queries_file):
            queries = _scan(queries_file).select(query_id="_id", query="text").collect()
        with reading(corpus):
            documents = _documents(corpus, relevant["ad_id"].unique())
        for rows in pseudo_clicks(queries, documents, relevant, positive_rate, seed):
            draft.append(rows)

        notes = [
            "Imported from a data set in BEIR's layout. The clicks and the timestamps are made up:",
            f"relevant pairs are clicks ({positive_rate:.1%} of the rows), and random pairs are non-clicks.",
            "No query of the holdout comes before it.",
        ]
        is_known = pl.col("query_id").is_in(queries["query_id"].implode()) & pl.col("ad_id").is_in(
            documents["ad_id"].implode()
        )
        if unknown := relevant.filter(~is_known).height:
            notes.append(f"Relevant pairs left out for an unknown query or document: {unknown:,}.")
        return finish(draft, out, holdout_from=HOLDOUT_FROM.date(), notes=tuple(notes))


def _relevant(file: Path) -> pl.DataFrame:
    with reading(file):
        judged = scan_tsv(file, {"query_id": pl.String, "ad_id": pl.String, "score": pl.Float64}, 1).collect()
    require_filled(judged, file, *judged.columns)
    return judged.filter(pl.col("score") > 0).drop("score")


def _scan(file: Path) -> pl.LazyFrame:
    lines = pl.scan_ndjson(glob.escape(str(file)), schema=dict.fromkeys(("_id", "title", "text"), pl.String))
    return lines.with_columns(pl.col("title", "text").str.head(MAX_CHARACTERS).replace("", None))


def _documents(corpus: Path, relevant: pl.Series) -> pl.DataFrame:
    """A document without a title has its text as the title."""
    stride = 1 + _scan(corpus).select(pl.len()).collect().item() // MAX_UNJUDGED
    return (
        _scan(corpus)
        .with_row_index("line")
        .filter((pl.col("line") % stride == 0) | pl.col("_id").is_in(relevant.implode()))
        .select(
            ad_id="_id",
            title=pl.coalesce("title", "text"),
            description=pl.when(pl.col("title").is_not_null()).then("text"),
        )
        .drop_nulls("ad_id")
        .collect(engine="streaming")
    )
