"""Rare variants of a common value: in letter case, in spaces, or by one typing error."""

import numpy as np
import polars as pl

from polars_outliers.runtime.arrays import Ints

_CASE_RATIO = 2  # how many times commoner the right spelling is
_EDIT_RATIO, _LONG_EDIT_RATIO, _LONG = 8, 3, 9  # characters
_SHORTEST_WORD, _LONGEST = 5, 60  # shorter values are codes, in which each letter counts
_NATURAL_SHARE = 0.1  # of the regular values: if more are an edit apart, edits mean nothing
_STRAY_RATIO = 20  # a gap in the counts that sets the vocabulary apart from its slips
_SHAPE_SHARE, _MOST_SHAPES = 0.01, 3  # codes have a few usual patterns of letters and digits

text, count, place = pl.col("text"), pl.col("count"), pl.col("place")


def corrections(levels: pl.Series, counts: Ints, known: int) -> Ints:
    """For each level, the place of its right spelling, which is its own if it is right.

    Only the first `known` levels can be right for another, so new rows do not affect each other.
    """
    plain = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    usual = {name: pl.col(name).first().over("plain") for name in ("place", "count", "padded")}
    is_variant = (usual["count"] >= _CASE_RATIO * count) | (pl.col("padded") & ~usual["padded"])
    ranked = (
        pl.LazyFrame({"text": levels, "count": counts, "place": np.arange(len(levels))})
        .with_columns(plain=plain.str.strip_chars(), padded=text != text.str.strip_chars())
        .sort(-count, "padded", "text")
        .select(
            text,
            count,
            place,
            right=pl.when(is_variant).then(usual["place"]).otherwise(place),
            is_word=text.str.contains(r"\pL") & (text.str.len_chars() <= _LONGEST) & ~is_variant,
            shape=text.str.replace_all(r"\pL", "a").str.replace_all(r"\d+", "9"),
            length=text.str.len_chars().cast(pl.Int64),
        )
        .collect(optimizations=pl.QueryOptFlags.none(), engine="in-memory")
    )
    right = np.empty(len(levels), np.int64)
    right[ranked["place"].to_numpy()] = ranked["right"].to_numpy()
    words = ranked.filter("is_word").drop("right", "is_word")
    if len(words) > 1 and words["count"][0] >= _LONG_EDIT_RATIO * words["count"][-1]:
        typos, meant = _typing_errors(words, _one_edit_apart(words))
        right[typos] = meant
    right = np.where(right < known, right, np.arange(len(right)))
    return right[right]


def _one_edit_apart(words: pl.DataFrame) -> pl.DataFrame:
    """Two values are so if deleting at most one character of each makes them equal.

    Each is paired with only the commonest under each deletion, which keeps this linear.
    """
    cut, other = (
        pl.col("cut"),
        {name: pl.col(f"{name}_right") for name in ("text", "cut", "length")},
    )
    first = pl.col("text", "count", "place", "length", "cut", "lost").first().over("rest")
    around = other["text"].str.slice((other["cut"] - 1).clip(0), 3)
    return (
        words.lazy()
        .with_columns(cut=pl.int_ranges(pl.col("length") + 1))
        .explode("cut")
        .with_columns(
            rest=text.str.head(cut) + text.str.slice(cut + 1), lost=text.str.slice(cut, 1)
        )
        .with_columns(first.name.suffix("_right"))
        .filter(
            place != pl.col("place_right"),
            pl.col("count_right") >= _LONG_EDIT_RATIO,
            (pl.col("length") != other["length"]) | ((cut - other["cut"]).abs() <= 1),
        )
        .with_columns(
            in_a_word=around.str.contains(r"\pL\pL|\pL\s\pL")
            & (other["length"] >= _SHORTEST_WORD)
            & ~(pl.col("lost") + pl.col("lost_right")).str.contains(r"\d")
        )
        .sort("count_right", "text_right", descending=[False, True])
        .collect(optimizations=pl.QueryOptFlags.none(), engine="in-memory")
    )


def _typing_errors(words: pl.DataFrame, near: pl.DataFrame) -> tuple[Ints, Ints]:
    """Pairs of places. A value's last pair has the commonest right spelling."""
    places, rights, own, common, length, right_length, in_a_word = (
        near[name].to_numpy()
        for name in (
            "place",
            "place_right",
            "count",
            "count_right",
            "length",
            "length_right",
            "in_a_word",
        )
    )
    counts = words["count"].to_numpy()  # descending
    natural = np.unique(places[(own >= _EDIT_RATIO) & (common < _EDIT_RATIO * own)])
    is_typo = in_a_word & (len(natural) <= _NATURAL_SHARE * (counts >= _EDIT_RATIO).sum())

    shape_of = words["shape"].rank("dense").to_numpy()
    is_usual = np.bincount(shape_of, counts) >= _SHAPE_SHARE * counts.sum()
    has_usual_shape = np.zeros(words["place"].to_numpy().max() + 1, bool)
    has_usual_shape[words["place"].to_numpy()] = is_usual[shape_of] & (
        is_usual.sum() <= _MOST_SHAPES
    )
    is_shorter = length < right_length  # "XL" is no slip for "L"
    is_typo = is_typo | (is_shorter & has_usual_shape[rights] & ~has_usual_shape[places])

    # Under a wide gap in the counts, every value may be a slip of one above it.
    unlike = np.flatnonzero(~np.isin(words["place"].to_numpy(), places))
    gaps = np.flatnonzero(counts[:-1] >= _STRAY_RATIO * counts[1:])
    if len(gaps := gaps[gaps >= unlike.max(initial=0)]):
        is_typo |= (own < counts[gaps[0]]) & (is_shorter | (own <= 2))
    is_typo &= common >= np.where(right_length >= _LONG, _LONG_EDIT_RATIO, _EDIT_RATIO) * own
    return places[is_typo], rights[is_typo]
