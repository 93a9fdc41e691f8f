"""Files as people save them."""

import gzip
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_outliers as po
from polars_outliers.errors import SourceError
from polars_outliers.sources.parts import Needs
from polars_outliers.sources.source import Source
from tests.support.running import ROWS, check, invoke

CLEAN = (
    po.make_transactions(1000)
    .select(pl.col("ts").dt.truncate("1m"), "merchant", (pl.col("amount") * 9).round(2), "items")
    .gather_every(10)
    .with_columns(pl.col("merchant").replace("corner cafe", "café, corner"))
)
NAMED = ("-f", "amount,items", "-g", "merchant")


def csv(frame=CLEAN, times="%Y-%m-%d %H:%M:%S", **options):
    return frame.write_csv(datetime_format=times, **options)


def amounts(spell, **options):
    text = pl.Series([spell(f"{amount:,.2f}") for amount in CLEAN["amount"]])
    return csv(CLEAN.with_columns(amount=text), **options)


def european(thousands):
    return amounts(lambda text: text.translate(str.maketrans(",.", thousands + ",")), separator=";")


def scan(text, *options, name="data.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return invoke("scan", name, "-o", "out.parquet", *options)


def assert_read_as_clean(result):
    assert result.exit_code == 0, result.output
    assert_frame_equal(
        pl.read_parquet("out.parquet"),
        CLEAN.outliers.detect(["amount", "items"], group_by="merchant"),
    )


SAME = {
    "clean": csv(),
    "semicolons": csv(separator=";"),
    "tabs": csv(separator="\t"),
    "quoted": csv(quote_style="always"),
    "decimal commas": csv(separator=";", decimal_comma=True),
    "quoted decimal commas": csv(decimal_comma=True),
    "thousands commas": amounts(str),
    "thousands points": european("."),
    "thousands spaces": european("\xa0"),
    "currency": amounts(lambda text: f"${text}"),
    "byte-order mark": csv(include_bom=True),
    "windows lines": csv(line_terminator="\r\n"),
    "old mac lines": csv(line_terminator="\r"),
    "title": "Payments in March\n\n" + csv(),
    "padded title": "Payments;;;\n;;;\n" + csv(separator=";"),
    "export details": "# Exported: 2026-03-02\nsep=,\n" + csv(),
    "blank rows": csv().replace("\n", "\n\n  \n,,,\n", 3) + "\n\n",
    "trailing separator": csv().replace("\n", ",\n"),
    "total": csv() + f"Total,,{CLEAN['amount'].sum():.2f},\n",
    "bare total": csv() + f",,{CLEAN['amount'].sum():.2f},\n",
    "header case": csv(CLEAN.rename(lambda name: name if name == "ts" else f" {name.upper()} ")),
    "split accent": csv().replace("é", "e\N{COMBINING ACUTE ACCENT}", 1),
    "T": csv(times="%Y-%m-%dT%H:%M"),
    "day first": csv(times="%d/%m/%Y %H:%M"),
    "month first": csv(times="%-m/%-d/%Y %I:%M %p"),
    "dots": csv(times="%d.%m.%y %H:%M:%S"),
    "month names": csv(times="%d %b %Y %H:%M"),
    "two clocks": csv().replace(":00,", ",", 5),
}


@pytest.mark.parametrize("name", SAME)
def test_it_gives_the_clean_files_result(name):
    assert_read_as_clean(scan(SAME[name], *NAMED))


def test_the_default_features_include_numbers_with_decimal_commas():
    assert_read_as_clean(scan(european("."), "-g", "merchant", "--role", "ts=label"))


@pytest.mark.parametrize("line", ['{"a": NaN}', '{"a": 1,}', "// end", "5"])
def test_a_bad_line_of_json_is_named(line):
    assert "Line 3 of a.jsonl" in scan(f'{{"a": 1}}\n\n{line}\n', name="a.jsonl").output


def test_other_formats():
    assert_read_as_clean(scan(CLEAN.write_json(), *NAMED, name="data.json"))
    assert_read_as_clean(scan(CLEAN.write_ndjson(), *NAMED, name="data.JSONL"))
    assert_read_as_clean(scan(gzip.compress(csv().encode()), *NAMED, name="data.csv.gz"))
    assert_read_as_clean(scan(csv(), *NAMED, name="data [1].csv"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_can_be_given(encoding):
    text = csv().encode(encoding)
    assert "Give its encoding" in scan(text, *NAMED).output
    assert_read_as_clean(scan(text, *NAMED, "--encoding", encoding))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (csv() + "2026-03-01 10:00:00,x,#DIV/0!,1\n", NAMED, "'#DIV/0!' in row 101"),
        (amounts(lambda text: f"{text} kg"), NAMED, " kg' in row 1"),
        ("a\n$1\n$2\n€3\n", (), "holds numbers, but also"),
        ("a;b\n1.234;1\n987;2\n", (), "Give decimal"),
        (csv() + "2026-03-01 10:00:00,x,1,234.5,1\n", (), "Row 101 of data.csv has more cells"),
        (csv(include_header=False), (), "no header"),
        (csv().replace("items", "amount"), (), "two columns named 'amount'"),
        ('a,b\n1,"x\n2,y\n3,z\n', (), "stray quote"),
        ("t,a\n01/02/2026,1\n02/02/2026,2\n", ("-f", "t"), "'%d/%m/%Y' or '%m/%d/%Y'"),
        ("t,a\n2026-02-27,1\n2026-02-30,2\n", ("-f", "t"), "'2026-02-30' in row 2"),
        ("amount\n100,25\n101,5\n99,75\n", (), "one column with decimal commas"),
        ("t,a\n26-01-01,1\n26-01-28,2\n", ("-f", "t"), "Give date_format"),
        (csv(), ("-f", "amont"), "Did you mean 'amount'"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(text, options, message):
    result = scan(text, *options)
    assert (result.exit_code, message in result.output) == (2, True), result.output


def test_a_mixed_column_that_is_not_named_is_left_out():
    invoices = pl.Series([*map(str, range(536_280, 536_379)), "C536379"])
    result = scan(csv(CLEAN.with_columns(invoice=invoices)))
    assert (result.exit_code, "merchant, amount, items\n" in result.output) == (0, True)
    assert "'C536379' in row 100. It is not judged." in result.output
    assert pl.read_parquet("out.parquet")["invoice"].equals(invoices)
    assert invoke("fit", "data.csv", "-o", "model").exit_code == 0
    assert "C536379" in invoke("sql", "SELECT max(invoice) FROM t", "-t", "t=data.csv").stdout


@pytest.mark.parametrize(
    "options", [(), NAMED, ("-m", "collective", "--time", "ts", "--every", "1d")]
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.csv", ""),
        ("data.csv", "\ufeff\n \n"),
        ("data.csv", csv(CLEAN.clear())),
        ("data.csv.gz", gzip.compress(b"", mtime=0)),
        ("data.jsonl", "\n"),
        ("data.json", "[]"),
        ("data.parquet", ""),
    ],
)
def test_an_empty_file_says_that_it_has_no_rows(name, text, options):
    result = scan(text, *options, name=name)
    assert (result.exit_code, f"{name} has no rows." in result.output) == (3, True), result.output
    assert pl.read_parquet("out.parquet").is_empty()
    assert "has no rows" in invoke("fit", name, "-o", "model", *options).output
    assert check(ROWS | {"source": name}).code == 3


@pytest.mark.parametrize(
    "name", ["a.parquet", "a.jsonl", "a.csv.gz", "a.jsonl.gz", "~nobody-here/a"]
)
def test_damage_is_a_source_error(name):
    if "/" not in name:
        Path(name).write_bytes(gzip.compress(csv().encode())[:-40])
    with pytest.raises(SourceError):
        Source(Path(), name).read(Needs({}))


def test_damage_that_shows_only_while_scoring_names_the_file():
    CLEAN.write_parquet("data.parquet")
    whole = Path("data.parquet").read_bytes()
    result = scan(whole[:4] + bytes(200) + whole[204:], name="data.parquet")
    assert (result.exit_code, "Cannot read data.parquet" in result.output) == (2, True)


def test_an_ambiguous_spelling_can_be_stated():
    scan("t;a\n01/02/2026;1.234\n02/02/2026;987\n", "--decimal", ",", "--date-format", "%m/%d/%Y")
    read = pl.read_parquet("out.parquet")
    assert (str(read["t"][0]), read["a"].to_list()) == ("2026-01-02", [1234, 987])


def test_placeholders_are_missing_numbers_but_stay_text_and_codes_keep_their_digits():
    result = scan("country,zip,n\nNA,01234,n/a\nUS,99501,5\nUS,99502,6.5\n")
    assert pl.read_parquet("out.parquet")[:, :3].row(0) == ("NA", "01234", None)
    assert "zip (identifier)" in result.output


def test_keys_keep_their_digits():
    scan("version,n\n1.1,5\n1.10,6\n", "-g", "version")
    assert pl.read_parquet("out.parquet")["version"].to_list() == ["1.1", "1.10"]


def test_numbers_stored_as_text_in_parquet_are_pointed_out_and_read_when_named():
    CLEAN.cast({"amount": pl.String}).write_parquet("data.parquet")
    assert "amount (numbers kept as text" in invoke("scan", "data.parquet").output
    assert_read_as_clean(invoke("scan", "data.parquet", "-o", "out.parquet", *NAMED))


def test_a_folder_whose_files_differ_in_order_case_and_separator():
    Path("in").mkdir()
    Path("in/1.csv").write_text(csv(CLEAN[:40]), "utf-8")
    Path("in/2.csv").write_text(csv(CLEAN[40:, ::-1].rename(str.upper), separator=";"), "utf-8")
    Path("in/3.csv").touch()
    Path("in/_SUCCESS").touch()
    assert invoke("scan", "in", "-o", "out.parquet", *NAMED).exit_code == 0
    assert_frame_equal(pl.read_parquet("out.parquet", columns=CLEAN.columns), CLEAN)
    Path("in/3.csv").write_text(csv(CLEAN.drop("items")), "utf-8")
    assert "3.csv has no column 'items'" in invoke("scan", "in/*.csv", *NAMED).output


def test_partition_folders_are_columns():
    po.make_transactions().write_parquet("lake", partition_by="merchant")
    assert "of 20,000 rows flagged" in invoke("scan", "lake", *NAMED).output


def test_names_that_look_like_patterns():
    names = {"amount": "^a.*$", "merchant": "*", "ts": "^t$"}
    result = scan(csv(CLEAN.rename(names), separator=";", decimal_comma=True), "-g", "*")
    assert result.exit_code == 0, result.output
    assert pl.read_parquet("out.parquet")[:, :4].equals(CLEAN.rename(names))
