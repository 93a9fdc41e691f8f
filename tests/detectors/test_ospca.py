import numpy as np
import pytest

import polars_outliers as po
from tests.support.scenes import flagged, table


def slow_angles(values, solver, ratio):
    def direction(rows):
        return np.linalg.eigh(np.cov(rows.T))[1][:, -1]

    def changed(row):
        if solver == "loo":
            return np.delete(values, row, axis=0)
        return np.vstack([values, values[[row] * round(ratio * len(values))]])

    return [1 - abs(direction(values) @ direction(changed(row))) for row in range(len(values))]


@pytest.mark.parametrize("solver", ["exact", "power", "loo"])
@pytest.mark.parametrize(("seed", "ratio"), [(0, 0.2), (1, 1.0), (2, 5.0)])
def test_the_angle_equals_really_repeating_or_removing_the_row(surface, solver, seed, ratio):
    random = np.random.default_rng(seed)
    values = random.standard_t(3, (100, 4)) @ random.normal(size=(4, 4))
    result = surface("ospca", table(values), solver=solver, ratio=ratio, scale="none")
    np.testing.assert_allclose(
        result["outlier_angle"], slow_angles(values, solver, ratio), atol=1e-6
    )


@pytest.mark.parametrize("ratio", [0.2, 1.0])
def test_the_online_solver_is_exact_once_the_lesser_variances_are_made_equal(surface, ratio):
    random = np.random.default_rng(0)
    values = random.standard_t(3, (100, 4)) @ random.normal(size=(4, 4))
    variances, axes = np.linalg.eigh(np.cov(values.T, bias=True))
    variances[:-1] = variances[:-1].mean()
    covariance, pull = axes * variances @ axes.T, ratio / (1 + ratio)
    expected = [
        1 - abs(axes[:, -1] @ np.linalg.eigh(covariance + pull * np.outer(row, row))[1][:, -1])
        for row in values - values.mean(axis=0)
    ]
    result = surface("ospca", table(values), solver="online", ratio=ratio, scale="none")
    np.testing.assert_allclose(result["outlier_angle"], expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["exact", "power", "loo", "online"])
def test_far_rows_along_and_across_the_first_direction_and_off_a_line(surface, solver):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 1)) + random.normal(0, 0.1, (1000, 2))
    values[:3] = [[1000, 1000], [1000, -1000], [1, -1]]
    result = surface("ospca", table(values), solver=solver)
    assert flagged(result) == [0, 1, 2]


@pytest.mark.parametrize("method", ["ospca", "conditional"])
def test_an_updated_model_follows_a_drift_and_ignores_outliers(method, tmp_path):
    random = np.random.default_rng(0)

    def batch(step, rows=500):
        context = random.normal(size=rows)
        return table(
            np.column_stack((context, 2 * context + random.normal(0.25 * step, 0.3, rows)))
        )

    options = {"given": "x0"} if method == "conditional" else {}
    frozen = model = po.fit(batch(0, 2000), method, **options)
    frozen.save(tmp_path / "before")
    for step in range(1, 31):
        model = model.update(batch(step).vstack(table([[0, 500]] * 50)).lazy())
    assert po.score(batch(30), frozen)["is_outlier"].mean() > 0.9
    assert po.score(batch(30), model)["is_outlier"].mean() < 0.01
    assert flagged(po.score(table([[0, 500]]), model)) == [0]
    model.save(tmp_path / "after")
    assert (tmp_path / "after").stat().st_size == (tmp_path / "before").stat().st_size


@pytest.mark.parametrize("solver", ["exact", "loo"])
def test_the_angle_of_a_row_that_lies_on_an_axis_or_holds_most_of_the_variance(solver):
    cross = np.array([[3.0, 0], [-3, 0], [0, 2.9], [0, -2.9], [1, 0], [-1, 0], [0, 0]])
    wild = np.random.default_rng(0).normal(size=(30, 3)) * np.append(300, np.ones(29))[:, None]
    for values in (cross, wild):
        result = po.ospca(table(values), solver=solver, scale="none")
        expected = slow_angles(values, solver, 1.0)
        np.testing.assert_allclose(result["outlier_angle"], expected, atol=1e-5)
