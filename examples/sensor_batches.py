"""Find the faulty batches of a production line. With no time column, a batch is one whole."""

import numpy as np
import polars as pl

import polars_outliers as po

random = np.random.default_rng(0)
batch = np.repeat(np.arange(200), random.integers(150, 600, 200))
temperature = random.normal(180, 2, len(batch))
pressure = 0.02 * temperature + random.normal(0, 0.02, len(batch))

# Every faulty reading is within the normal range, so no row detector would flag it.
temperature[(batch == 31) & (random.random(len(batch)) < 0.4)] = 181.0  # a sensor that sticks
pressure[batch == 144] = random.permutation(pressure[batch == 144])  # a gauge on the wrong tank

readings = pl.DataFrame({"batch": batch, "temperature": temperature, "pressure": pressure})
batches = po.collective(readings, ["temperature", "pressure"], group_by="batch")
with pl.Config(fmt_str_lengths=120, tbl_width_chars=180):
    print(batches.filter("is_outlier"))
