import os
from functools import partial
from pathlib import Path

import duckdb
import pytest

import polars_outliers as po
from polars_outliers.detectors import ROW_DETECTORS
from tests.surfaces import SURFACES

ROOT = Path(__file__).parent.parent


@pytest.fixture(params=SURFACES)
def surface(request):
    """`surface(method, frame, features, **options)` returns the frame with its results."""
    return SURFACES[request.param]


@pytest.fixture(params=[detector.name for detector in ROW_DETECTORS])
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
