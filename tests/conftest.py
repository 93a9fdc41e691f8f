import math
import os
from functools import partial
from pathlib import Path

import duckdb
import pytest

import polars_outliers as po
from polars_outliers.methods import ROW_METHODS
from polars_outliers.runtime import compiling
from tests.support.project import ROOT
from tests.support.signatures import record, unlisted
from tests.support.surfaces import SURFACES

compiling.notice.seconds_left = math.inf  # or it would turn up in the output of some test


@pytest.fixture(params=SURFACES)
def surface(request):
    """`surface(method, frame, features, **options)` returns the frame with its results."""
    return SURFACES[request.param]


@pytest.fixture(params=[detector.name for detector in ROW_METHODS])
def method(request):
    return request.param


@pytest.fixture
def detect(surface, method):
    """Every row detector through every surface."""
    return partial(surface, method)


@pytest.fixture
def knmod(surface):
    return partial(surface, "knmod")


@pytest.fixture
def con():
    with duckdb.connect() as connection:
        po.register(connection)
        yield connection


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("POLARS_OUTLIERS_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}; set POLARS_OUTLIERS_DATA")
    return folder


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_addoption(parser):
    parser.addoption(
        "--record-signatures", action="store_true", help="of all tests, in one process"
    )


@pytest.fixture(scope="session", autouse=True)
def _every_kernel_can_be_compiled_ahead(request):
    yield
    if request.config.getoption("--record-signatures"):
        record()
    else:
        assert not unlisted(), "run pytest --record-signatures"
