import numpy as np
import pytest

from polars_outliers.rows.copies import collapse_in_order
from polars_outliers.runtime.groups import Groups


@pytest.mark.parametrize("copied", [0, 1, 40, 2500])
@pytest.mark.parametrize("sizes", [[3000], [1000, 0, 1, 1999]])
def test_the_points_are_each_groups_distinct_rows(copied, sizes):
    random, groups = np.random.default_rng(copied), Groups.of_sizes(sizes)
    rows = random.normal(size=(3000, 3))
    rows[random.random(rows.shape) < 0.01] = np.nan
    rows[random.choice(3000, copied, replace=False)] = rows[random.integers(0, 20, copied)]
    found = collapse_in_order(rows, groups)
    np.testing.assert_array_equal(found.points[found.point_of_row], rows)
    np.testing.assert_array_equal(found.groups.ids[found.point_of_row], groups.ids)
    np.testing.assert_array_equal(found.copies, np.bincount(found.point_of_row))
    distinct = {(group, row.tobytes()) for group, row in zip(groups.ids, rows, strict=True)}
    assert len(found.points) == len(distinct)
