"""A real PostgreSQL and a real S3-compatible server (SeaweedFS), on 127.0.0.1."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD, KEY, SECRET = "s3cr@t/pa:ss word", "tester-key-id", "very/secret+key"


def program(name):
    """POLARS_OUTLIERS_SERVERS is the folder of the programs. With it, nothing is skipped."""
    if not (folder := os.environ.get("POLARS_OUTLIERS_SERVERS")):
        pytest.skip("set POLARS_OUTLIERS_SERVERS to a folder with initdb, postgres and weed")
    return Path(folder, name)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


@contextmanager
def running(command, folder, is_ready, **options):
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, **options)
    try:
        deadline = time.monotonic() + 90
        while True:
            try:
                is_ready()
                break
            except Exception:
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail((folder / "log").read_text()[-3000:])
                time.sleep(0.1)
        yield
    finally:
        process.send_signal(3)  # SIGQUIT: both stop at once
        process.wait()


@contextmanager
def postgres():
    """Its URL, and its log of every statement."""
    from adbc_driver_postgresql import dbapi

    initdb, (port,) = program("initdb"), free_ports(1)
    with tempfile.TemporaryDirectory() as name:
        folder, user = Path(name), "nobody" if os.geteuid() == 0 else None  # it refuses root
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        setup = "-D data -U tester -A password --pwfile password -E UTF8 --locale C --no-sync"
        subprocess.run(
            [initdb, *setup.split()], cwd=folder, user=user, check=True, capture_output=True
        )
        url = f"postgresql://tester:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        options = f"-D data -h 127.0.0.1 -p {port} -k {folder} -F -c log_statement=all"
        command = [program("postgres"), *options.split()]
        with running(command, folder, lambda: dbapi.connect(url).close(), user=user):
            yield url, folder / "log"


@contextmanager
def s3():
    """A client for the bucket `lake`. Meanwhile the environment leads there, and nowhere else."""
    import boto3

    weed, ports = program("weed"), free_ports(8)
    endpoint = f"http://127.0.0.1:{ports[0]}"
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        for variable, value in environment.items():
            patch.setenv(variable, value)
        folder, keys = Path(name), [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": "tester", "credentials": keys, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("s3", "master", "volume", "filer")
        flags = [f"-{part}.port{kind}" for kind in ("", ".grpc") for part in parts]
        command = [
            *(weed, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
            *(
                "-volume.minFreeSpace=0",
                *map("{}={}".format, flags, ports),
            ),
        ]
        config = boto3.session.Config(signature_version="s3v4", retries={"total_max_attempts": 1})
        with closing(boto3.Session().client("s3", "us-east-1", config=config)) as client:

            def is_ready():
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket="lake")
                client.put_object(Bucket="lake", Key="ready", Body=b"yes")

            with running(command, folder, is_ready):
                yield client
