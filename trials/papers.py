"""The tests of the osPCA and conditional papers."""

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

import polars_outliers as po


def pendigits_auc(folder, solver, column="outlier_score"):
    """The training split's zeros with 20 of each other digit in turn, unscaled."""
    digits = pl.read_parquet(folder / "pendigits.parquet").filter(split="train")
    areas = []
    for other in range(1, 10):
        rows = pl.concat([digits.filter(digit=0), digits.filter(digit=other).head(20)])
        scored = po.ospca(rows.drop("digit"), scale="none", solver=solver)
        areas.append(roc_auc_score(rows["digit"] != 0, scored[column]))
    return np.mean(areas)


def context_tables(folder):
    bikes = pl.read_parquet(folder / "bike_hourly.parquet")
    calendar = ["yr", "mnth", "hr", "workingday", "weathersit", "temp", "hum", "windspeed"]
    yield "bike rentals", bikes, ["casual", "registered"], calendar
    weather = pl.read_parquet(folder / "nycflights13_weather.parquet")
    flights = pl.read_parquet(folder / "nycflights13.parquet").with_columns(
        pl.col("ts").dt.truncate("1h")
    )
    delays, given = (
        ["dep_delay", "arr_delay"],
        ["hour", "temp", "humid", "wind_speed", "precip", "visib"],
    )
    flights = flights.join(weather, ["origin", "ts"], maintain_order="left").with_columns(
        hour=pl.col("ts").dt.hour()
    )
    yield "flight delays", flights.drop_nulls(delays + given).sample(30_000, seed=0), delays, given


def swap_test(table, features, given, variants=("full",)):
    """Per scorer, the shares of swapped rows caught and of rare contexts spared."""
    random, judged = np.random.default_rng(0), len(features)
    values = random.permutation(table.select(features + given).to_numpy().astype(float))
    train, test = np.split(values, [len(values) * 4 // 5])
    mean, spread = train.mean(axis=0), train.std(axis=0)
    standard = (train - mean) / spread
    contexts = GaussianMixture(20, reg_covar=1e-3, random_state=0).fit(standard[:, judged:])
    order = np.argsort(contexts.score_samples(((test - mean) / spread)[:, judged:]))
    rare = order[: len(test) // 5]
    swapped = random.choice(order[len(rare) :], len(test) // 2, replace=False)
    offers = test[random.choice(swapped, (len(swapped), 50)), :judged]
    furthest = (
        np.square((offers - test[swapped, None, :judged]) / spread[:judged])
        .sum(axis=2)
        .argmax(axis=1)
    )
    test[swapped, :judged] = offers[np.arange(len(swapped)), furthest]

    new, scores = (test - mean) / spread, {}
    history, today = (pl.DataFrame(part, features + given) for part in (train, test))
    for variant in variants:
        model = po.fit(history, "conditional", features, given=given, variant=variant)
        scores[f"`conditional`, {variant}"] = po.score(today, model)["outlier_score"].to_numpy()
    scores["Gaussian mixture"] = (
        -GaussianMixture(20, reg_covar=1e-3, random_state=0).fit(standard).score_samples(new)
    )
    scores["KNN"] = NearestNeighbors().fit(standard).kneighbors(new)[0][:, -1]
    scores["LOF"] = -LocalOutlierFactor(novelty=True).fit(standard).score_samples(new)
    worse = {name: score > np.median(score) for name, score in scores.items()}
    return {name: (flags[swapped].mean(), 1 - flags[rare].mean()) for name, flags in worse.items()}
