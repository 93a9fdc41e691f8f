"""DuckDB's collations, types, Arrow settings and names must not change an answer."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from tests.support.surfaces import literal, refused

DAILY = "time := 'ts', every := '1d'"
# Two groups over 20 days, at levels 0 and 100. Row 0 is at the other group's level.
ROWS = """SELECT range AS id, range % 2 AS side, if(range = 0, 100, 100 * side + sin(range)) AS v,
    TIMESTAMP '2026-01-01' + to_minutes(24 * range) AS ts FROM range(1200)"""
SETTINGS = {
    "default": "SELECT 1",
    "lossless": "SET arrow_lossless_conversion = true; SET arrow_large_buffer_size = true",
    "views": """SET arrow_output_version = '1.5'; SET arrow_output_list_view = true;
        SET produce_arrow_string_view = true""",
}
SETTINGS["lossless views"] = f"{SETTINGS['views']}; SET arrow_lossless_conversion = true"


@pytest.fixture(params=SETTINGS)
def any_setting(request, con):
    con.execute(SETTINGS[request.param])


def results(con, call):
    query = f"SELECT outlier_score, is_outlier FROM outliers_{call} ORDER BY 1"
    return pl.DataFrame(con.sql(query).fetchall(), ["score", "flag"], orient="row")


def flagged_ids(con, call):
    return [
        row for (row,) in con.sql(f"SELECT id FROM outliers_{call} WHERE is_outlier").fetchall()
    ]


@pytest.mark.parametrize(
    ("setting", "collation", "variant"),
    [
        ("", "COLLATE NOCASE", "CAFÉ"),
        ("", "COLLATE NOACCENT", "cafe"),
        ("", "COLLATE NFC", "cafe\u0301"),
        ("", "COLLATE de", "cafe\u0301"),
        ("nocase.noaccent", "", "CAFE"),
    ],
)
def test_text_follows_its_collation(con, setting, collation, variant, tmp_path):
    con.execute(
        f"""CREATE TABLE plain AS SELECT *, if(side = 0, 'café', 'bar') AS shop FROM ({ROWS});
        CREATE TABLE mixed AS SELECT * REPLACE (
            if(side = 0 AND id % 3 < 2, '{variant}', shop) {collation} AS shop) FROM plain"""
    )
    plain = con.sql("FROM plain").pl()
    po.fit(plain, "knn", "v", group_by="shop").save(tmp_path / "keys")
    po.fit(plain, "conditional", "v", given="shop").save(tmp_path / "given")
    po.fit(plain, "collective", "v", group_by="shop", time="ts", every="1d").save(tmp_path / "days")
    calls = [
        "knn('{}', 'v', group_by := 'shop')",
        "conditional('{}', 'v', given := 'shop')",
        f"collective('{{}}', 'v', group_by := 'shop', {DAILY})",
        f"collective('{{}}', 'shop', {DAILY})",
        *(f"score('{{}}', {literal(str(tmp_path / name))})" for name in ("keys", "given", "days")),
    ]
    expected = [results(con, call.format("plain")) for call in calls]
    if setting:
        con.execute(f"SET default_collation = '{setting}'")
    for call, answer in zip(calls, expected, strict=True):
        assert_frame_equal(results(con, call.format("mixed")), answer)

    # A model's spelling need not be in the table, and the keys returned are the table's.
    con.execute(f"UPDATE mixed SET shop = '{variant}' WHERE side = 0")
    assert_frame_equal(results(con, calls[-1].format("mixed")), expected[-1])
    shops = con.sql(f"SELECT shop FROM outliers_{calls[-1].format('mixed')}").fetchall()
    assert set(shops) == {(variant,), ("bar",)}


def test_text_without_a_collation_is_compared_exactly(con):
    con.execute(f"CREATE TABLE t AS SELECT *, if(side = 0, 'a', 'A') AS shop FROM ({ROWS})")
    assert flagged_ids(con, "knn('t', 'v', group_by := 'shop')") == [0]


def test_groups_that_a_model_tells_apart_stay_apart(con, tmp_path):
    con.execute(
        f"CREATE TABLE t AS SELECT *, if(side = 0, 'a', 'A') COLLATE NOCASE AS shop FROM ({ROWS})"
    )
    po.fit(con.sql("FROM t WHERE id > 0").pl(), "knn", "v", group_by="shop").save(tmp_path / "m")
    assert flagged_ids(con, f"score('t', {literal(str(tmp_path / 'm'))})") == [0]


@pytest.mark.usefixtures("any_setting")
def test_keys_of_every_type(con):
    keys = [
        f"{2**127 - 2}::HUGEINT + side",
        f"{2**128 - 2}::UHUGEINT + side::UHUGEINT",
        f"concat('{10**50}', side)::BIGNUM",
        f"({10**37} + side)::DECIMAL(38)",
        "(side / 10)::DECIMAL(4, 1)",
        f"concat('{'f' * 31}', side)::UUID",
        "side = 0",
        "side::VARCHAR::ENUM('0', '1')",
        "to_json([side])",
        "side::BIT",
        "concat('10:00:00+0', side)::TIMETZ",
        "[[side = 0], NULL]",
        f"{{a: {2**127 - 2}::HUGEINT + side, b: to_days(1), c: [1, 2]::INT[2]}}",
        "MAP {side: true}",
        "union_value(a := side)",
        "[concat(if(id % 3 = 0, 'A', 'a'), side) COLLATE NOCASE]",
    ]
    for key in keys:
        con.execute(f"CREATE OR REPLACE VIEW t AS SELECT *, {key} AS k FROM ({ROWS})")
        assert flagged_ids(con, "knn('t', 'v', group_by := 'k')") == [0], key
        windows = f"outliers_collective('t', 'v', group_by := 'k', {DAILY})"
        sizes = con.sql(
            f"SELECT sum(n_rows) FROM {windows} WHERE k IN (SELECT k FROM t) GROUP BY k"
        )
        assert sizes.fetchall() == [(600,), (600,)], key


@pytest.mark.usefixtures("any_setting")
def test_features_keep_their_value(con):
    for kind, usual, odd in [
        ("HUGEINT", 0, 99_999),
        ("HUGEINT", 2**127 - 9, -(2**127)),
        ("HUGEINT", 10**30, 10**30 + 999),
        ("UHUGEINT", 0, 2**128 - 1),
        ("UHUGEINT", 2**128 - 9, 2**128 - 999),
        ("BIGNUM", 10**30, 10**30 + 999),
        ("DECIMAL(4, 1)", 0, 999),
    ]:
        values = [str(odd), *(str(usual + row % 7) for row in range(99)), None]
        con.execute(
            f"""CREATE OR REPLACE TABLE t AS
            SELECT unnest(range(101)) AS id, unnest({literal(values)})::{kind} AS v"""
        )
        query = "SELECT id, outlier_reason FROM outliers_knn('t') WHERE is_outlier"
        ((row, reason),) = con.sql(query).fetchall()
        assert (row, reason.split(",")[0]) == (0, f"v {odd}")
    for value in [
        f"if(id = 0, '-{10**50}', (id % 7)::VARCHAR)::BIGNUM",
        "concat(if(id = 0, '23', '10'), ':00:0', id % 7, '.5+02')::TIMETZ",
    ]:
        con.execute(f"CREATE OR REPLACE TABLE t AS SELECT id, {value} AS v FROM ({ROWS})")
        assert flagged_ids(con, "knn('t', 'v')") == [0]


@pytest.mark.usefixtures("any_setting")
def test_categories_of_every_type(con):
    for kind in ("side = 0", "to_json([side])", f"concat('{'f' * 31}', side)::UUID"):
        con.execute(f"CREATE OR REPLACE VIEW t AS SELECT *, {kind} AS k FROM ({ROWS})")
        assert flagged_ids(con, "conditional('t', 'v', given := 'k')") == [0]


@pytest.mark.parametrize("kind", ["HUGEINT", "BLOB", "BIT"])
def test_a_models_group_with_no_rows_keeps_its_key(con, kind, tmp_path):
    con.execute(f"CREATE TABLE t AS SELECT *, concat('10', side)::{kind} AS k FROM ({ROWS})")
    model = po.fit(con.sql("FROM t").pl(), "collective", "v", group_by="k", time="ts", every="1d")
    model.save(tmp_path / "m")
    query = f"""WITH s AS (FROM t WHERE side = 0)
        SELECT DISTINCT k::VARCHAR FROM outliers_score('s', {literal(str(tmp_path / "m"))})"""
    assert sorted(con.sql(query).fetchall()) == [("100",), ("101",)]


@pytest.mark.usefixtures("any_setting")
def test_a_sum_as_an_option(con):
    con.execute(f"CREATE TABLE t AS {ROWS}")
    assert flagged_ids(con, "knn('t', 'v', group_by := 'side', threshold := 9::HUGEINT)") == [0]


def test_a_zone_that_polars_lacks_is_refused(con):
    con.execute(
        f"SET TimeZone = 'PST'; CREATE TABLE t AS SELECT ts::TIMESTAMPTZ AS ts FROM ({ROWS})"
    )
    with refused("TimeZone, 'PST'"):
        con.sql("FROM outliers_knn('t', 'ts')").fetchall()


@pytest.mark.parametrize("name", ["ΚΟΣΤΟΣ", "İskonto", "Straße", "金额", 'a"b', "it's", "a/b\\1"])
def test_names_in_any_script(con, name, tmp_path):
    value, key, time = name, f"k {name}", f"t {name}"
    rows = con.sql(ROWS).pl().rename({"v": value, "side": key, "ts": time})
    po.fit(rows, "knn", value, group_by=key).save(tmp_path / "rows")
    model = po.fit(rows, "collective", value, group_by=key, time=time, every="1d")
    model.save(tmp_path / "days")
    result = con.sql(f"FROM outliers_score('rows', {literal(str(tmp_path / 'rows'))})")
    assert_frame_equal(result.pl(), po.score(rows, tmp_path / "rows"))
    one_group = rows.filter(rows[key] == 0)
    result = con.sql(f"FROM outliers_score('one_group', {literal(str(tmp_path / 'days'))})")
    assert_frame_equal(result.pl(), po.score(one_group, model))


@pytest.mark.parametrize("collation", ["", "nocase.noaccent"])
def test_names_that_differ_in_non_ascii_case_are_different_columns(con, collation):
    con.execute(
        f"""SET default_collation = '{collation}'; CREATE TABLE t AS SELECT id,
        1 AS "É", side AS "é", 2 AS e, 3 AS "Ж", v AS "ж", 4 AS "Ü", ts AS "ü" FROM ({ROWS})"""
    )
    assert flagged_ids(con, "knn('t', 'ж', group_by := 'é')") == [0]
    windows = con.sql(
        "FROM outliers_collective('t', 'ж', group_by := 'é', time := 'ü', every := '1d')"
    )
    expected = po.collective(con.sql("FROM t").pl(), "ж", group_by="é", time="ü", every="1d")
    assert_frame_equal(windows.pl(), expected)


def test_non_ascii_case_is_ignored_where_only_one_column_fits(con):
    con.execute(f'CREATE TABLE t AS SELECT side AS "É", v AS "Ж", ts AS "Ü" FROM ({ROWS})')
    call = "FROM outliers_collective('t', 'ж', group_by := {}, time := 'ü', every := '1d')"
    expected = po.collective(con.sql("FROM t").pl(), "Ж", group_by="É", time="Ü", every="1d")
    assert_frame_equal(con.sql(call.format("'é'")).pl(), expected)
    con.execute('CREATE OR REPLACE TABLE t AS SELECT 1 AS "Ø", 2 AS "ø", * FROM t')
    with refused("Spell it 'É'"):
        con.sql(call.format("['é', 'ø']")).pl()
