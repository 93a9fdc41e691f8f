"""A real S3-compatible server, by its own protocol and as a web server."""

import gzip
import http.client
import io
import os
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pytest

from polars_outliers.errors import SourceError
from tests.support.reading import read
from tests.support.running import check, day, invoke, write_checks
from tests.support.servers import KEY, SECRET, s3
from tests.support.shipping import DAYS, MONITOR, by_day, from_parquet, sales, verdicts


def parquet(rows):
    rows.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture(scope="module", autouse=True)
def lake():
    with s3() as client:
        rows, one = sales(), parquet(pl.DataFrame({"x": [1]}))
        text = "Sales\r\n\r\n" + rows.write_csv(separator=";", decimal_comma=True)
        files = {f"days/{name}": parquet(part) for name, part in by_day(rows).items()}
        files |= {"one.parquet": parquet(rows), "one.csv": text.encode()}
        files |= {"packed/a.csv.gz": gzip.compress(text.encode()), "bad.csv": b"a,a\n1,2"}
        files |= {f"spark.parquet/{name}/a b.parquet": one for name in ("k=a%2Fb", "_temp", ".old")}
        files |= {"ice/data/a.parquet": one, "ice/metadata/1.metadata.json": b"{}"}
        for key, content in files.items():
            client.put_object(Bucket="lake", Key=key, Body=content)
        for mode in ("error", "overwrite"):
            rows.write_delta("s3://lake/delta", mode=mode)
        yield client


def signed(lake, key):
    return lake.generate_presigned_url("get_object", {"Bucket": "lake", "Key": key})


@pytest.mark.parametrize("name", ["one.parquet", "days/", "days/*/*.parquet", "delta", "packed"])
def test_verdicts_are_those_of_parquet(name):
    assert verdicts(source=f"s3://lake/{name}") == from_parquet()


@pytest.mark.parametrize("key", ["one.parquet", "one.csv"])
def test_a_signed_url_is_read(lake, key):
    assert read(signed(lake, key)).equals(sales())


def test_folders_are_read_as_on_disk():
    assert read("s3://lake/spark.parquet").rows() == [(1, "a/b")]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lake/absent/", "No file matches s3://lake/absent/"),
        ("lake/absent.parquet", "not found"),
        ("absent/a/", "404"),
        ("lake/bad.csv", "s3://lake/bad.csv has two columns"),
        ("lake/delta/**/*.parquet", "s3://lake/delta is a table in the Delta format"),
        ("lake/ice/data", "s3://lake/ice is a table in the Iceberg format"),
        ("lake/book.xlsx", "signed"),
    ],
)
def test_a_refusal_names_its_cause(name, cause):
    with pytest.raises(SourceError, match=cause):
        read(f"s3://{name}")


def test_scan_and_init():
    assert "of 12,000 rows flagged" in invoke("scan", "s3://lake/days", "-m", "knn").output
    assert invoke("init", "s3://lake/days/").exit_code == 0
    assert invoke("check", "checks.toml", "--as-of", day(DAYS)).exit_code == 1


@pytest.fixture
def requests():
    """Counts the GETs of each file, on their way to the server."""
    counts, address = Counter(), os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self):
            server = http.client.HTTPConnection(address)
            server.request(self.command, self.path, headers=dict(self.headers))
            answer = server.getresponse()
            counts[unquote(self.path)] += self.command == "GET"
            self.send_response_only(answer.status)
            for header in [*answer.getheaders(), ("Connection", "close")]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())
            server.close()

        do_HEAD = do_GET

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,)).start()
        yield counts, f"http://127.0.0.1:{relay.server_port}"
        relay.shutdown()


def with_options(keys, **options):
    write_checks(MONITOR | keys)
    options = {"aws_endpoint_url": os.environ["AWS_ENDPOINT_URL"], **options}
    options = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET} | options
    with Path("checks.toml").open("a") as file:
        file.write("\n[check.storage_options]\naws_region = 'us-east-1'\naws_allow_http = true\n")
        file.writelines(f"{key} = '{value}'\n" for key, value in options.items())
    return invoke("check", "checks.toml", "--as-of", day(DAYS), "-o", "out")


@pytest.mark.parametrize(("time", "old", "needed"), [("ts", 6, 7), ("day", 2, 3)])
def test_a_night_gets_few_footers_and_its_rows_once(requests, time, old, needed):
    counts, endpoint = requests
    keys = {"source": "s3://lake/days/", "time": time}
    ran = with_options(keys, aws_endpoint_url=endpoint)
    assert ran.exit_code == 1, ran.output
    gets = [counts[f"/lake/days/day={day(number)}/0.parquet"] for number in range(DAYS)]
    assert max(gets[20 : DAYS - 170]) <= old
    assert min(gets[20 : DAYS - 170]) < gets[-40] <= needed


def test_no_key_or_signature_is_shown_or_kept(lake):
    link, keys = signed(lake, "one.csv"), {"source": "s3://lake/one.parquet"}
    runs = [
        with_options(keys),
        with_options(keys, aws_secret_access_key="wrong/secret"),
        with_options(keys | {"source": "s3://lake/delta"}, aws_access_key_id="unknown-key-id"),
    ]
    outputs = [run.output for run in runs]
    assert [run.exit_code for run in runs] == [1, 2, 2]
    for url, code in [(link, 1), (link.replace("one.csv", "two.csv"), 2)]:
        ran = check(MONITOR | {"source": url}, as_of=DAYS, extra=["-o", f"out{code}"])
        assert ran.code == code
        outputs.append(ran.output)
    Path("checks.toml").unlink()
    outputs += [path.read_text("latin-1") for path in Path().rglob("*") if path.is_file()]
    for secret in ("very/secret", "wrong/secret", "key-id", link.rpartition("=")[2]):
        assert secret not in "".join(outputs)
