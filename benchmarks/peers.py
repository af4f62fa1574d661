"""Vowpal Wabbit and CatBoost on a validated log, for `quality.py`.

Each tries a small grid on the rows where clicklift stops early, refits its best on all rows before the
holdout, and predicts the holdout. With counters it gets every counter feature that the stack reads, and all
traffic's recent CTR as its offset. Without, its offset is the training rows' CTR.
"""

from dataclasses import dataclass, replace

import catboost
import numpy as np
import polars as pl
import vowpalwabbit

from clicklift.data.fields import WEIGHT, Fields
from clicklift.evaluation.metrics import llp
from clicklift.ranking.stack import sigmoid
from clicklift.text.tokens import word_strings

VW_RATES = ["-l 0.02", "-l 0.1", "-l 0.5", "--ftrl --ftrl_alpha 0.03", "--ftrl --ftrl_alpha 0.15"]
CATBOOST_DEPTHS = (3, 6)
BAG_OF_WORDS = {
    "tokenizers": [{"tokenizer_id": "Space", "delimiter": " "}],
    "dictionaries": [{"dictionary_id": "Word", "occurrence_lower_bound": "3"}],
    "feature_calcers": ["BoW:top_tokens_count=1000"],
}


@dataclass(frozen=True)
class Task:
    """Rows in time order: those up to `tuning` are fitted first, and those from `holdout` are predicted."""

    rows: pl.DataFrame
    fields: Fields
    counters: list[str]
    offset: np.ndarray
    tuning: int
    holdout: int

    @property
    def texts(self):
        return [*self.fields.context_text, *self.fields.ad_text]

    @property
    def ids(self):
        return [*self.fields.context_ids, *self.fields.ad_ids, *self.fields.categorical]

    def tuning_llp(self, predicted):
        rows = self.rows[self.tuning : self.holdout]
        return llp(predicted, rows["clicks"], rows[WEIGHT])


def spaced_words(texts):
    """clicklift's own words, so that no peer loses on case or punctuation."""
    unique = texts.fill_null("").unique()
    return texts.fill_null("").replace_strict(unique, [" ".join(words) for words in word_strings(unique)])


def vowpal_wabbit(task, folder):
    """The holdout's CTRs and the chosen options. The best rate is tried with query × title words too."""
    rows = task.rows.with_columns(spaced_words(task.rows[name]) for name in task.texts)
    spaces = [
        pl.format("|i{} {}", i, pl.col(name).rank("dense").fill_null(0)) for i, name in enumerate(task.ids)
    ]
    for name in task.texts:
        scale = (pl.col(name).str.count_matches(" ") + 1) ** -0.5
        letter = pl.lit("q" if name in task.fields.context_text else "t")
        spaces.append(pl.format("|{}{}:{} {}", letter, pl.lit(name), scale.round(3), name))
    for i, name in enumerate(task.fields.numeric):
        log = pl.col(name).log1p()
        spaces.append(pl.format("|n{} log:{} bucket{}", i, (log - log.mean()).round(3), (3 * log).round()))
    spaces += [pl.format("|c {}:{}", i, pl.col(name).round(3)) for i, name in enumerate(task.counters)]
    rows = rows.select(
        "clicks", WEIGHT, offset=pl.Series(task.offset), text=pl.concat_str(spaces, separator=" ")
    )
    # An aggregated row is a weighted click and a weighted non-click, scaled to about one click.
    unit = max(1, rows["clicks"][: task.holdout].mean())

    def lines(part, label, weight):
        line = pl.format("{} {} {} {}", label, weight / unit, "offset", "text")
        return part.with_row_index().select("index", weight=weight, line=line)

    def write(learned, end):
        sides = (
            lines(rows[:learned], 1, pl.col("clicks")),
            lines(rows[:learned], -1, pl.col(WEIGHT) - pl.col("clicks")),
        )
        examples = (
            pl.concat(sides, how="vertical_relaxed")
            .filter(pl.col("weight") > 0)
            .sort("index", maintain_order=True)
        )
        unlearned = lines(rows[learned:end], 1, pl.lit(0))
        (folder / "rows.vw").write_text("\n".join([*examples["line"], *unlearned["line"]]) + "\n", "utf-8")
        (folder / "rows.vw.cache").unlink(missing_ok=True)

    def predict(options, count):
        files = ["-d", str(folder / "rows.vw"), "-c", "-p", str(folder / "logits")]
        arguments = [*files, "--quiet", "-b", "22", "--loss_function", "logistic", *options.split()]
        vowpalwabbit.Workspace(arg_list=arguments).finish()
        return sigmoid(np.loadtxt(folder / "logits")[-count:])

    write(task.tuning, task.holdout)
    tried = {options: task.tuning_llp(predict(options, task.holdout - task.tuning)) for options in VW_RATES}
    if task.fields.context_text:
        crossed = max(tried, key=tried.get) + " -q qt"
        tried[crossed] = task.tuning_llp(predict(crossed, task.holdout - task.tuning))
    best = max(tried, key=tried.get)
    write(task.holdout, rows.height)
    return predict(best, rows.height - task.holdout), best


def cat_boost(task):
    """The holdout's CTRs and the chosen settings. The tuning rows also stop it early.

    It gets no user id: its target statistics would read the labels of the same hit's earlier rows, which
    wrecks its calibration.
    """
    task = replace(task, fields=task.fields.model_copy(update={"context_ids": ()}))
    frame = task.rows.select(
        *(spaced_words(task.rows[name]) for name in task.texts),
        pl.col(task.ids).fill_null(""),
        *task.fields.numeric,
        *task.counters,
    ).to_pandas()
    weight = task.rows[WEIGHT].to_numpy()
    ctr = task.rows["clicks"].to_numpy() / weight

    def pool(start, end):
        part = slice(start, end)
        features = {"cat_features": task.ids, "text_features": task.texts}
        return catboost.Pool(
            frame[part],
            ctr[part],
            weight=weight[part] / weight.mean(),
            baseline=task.offset[part],
            **features,
        )

    def model(depth, trees):
        parameters = {"loss_function": "CrossEntropy", "learning_rate": 0.15, "rsm": 0.3, "has_time": True}
        parameters |= {"max_ctr_complexity": 1}
        quiet = {"verbose": False, "allow_writing_files": False}
        return catboost.CatBoost(parameters | quiet | BAG_OF_WORDS | {"depth": depth, "iterations": trees})

    earlier, tuning, tried = pool(0, task.tuning), pool(task.tuning, task.holdout), {}
    for depth in CATBOOST_DEPTHS:
        fitted = model(depth, 400).fit(earlier, eval_set=tuning, early_stopping_rounds=30)
        tried[depth, fitted.tree_count_] = task.tuning_llp(sigmoid(fitted.predict(tuning)))
    depth, trees = max(tried, key=tried.get)
    fitted = model(depth, trees).fit(pool(0, task.holdout))
    return sigmoid(fitted.predict(pool(task.holdout, len(frame)))), f"{trees} trees of depth {depth}"
