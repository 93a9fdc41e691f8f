import pytest

import polars_outliers as po
from tests.support.surfaces import query

SURFACES = {
    "eager": lambda frame, value, **options: frame.outliers.collective(value, **options),
    "lazy": lambda frame, value, **options: po.collective(frame.lazy(), value, **options).collect(),
    "sql": lambda frame, value, **options: query("collective", frame, value, **options),
}


@pytest.fixture(params=SURFACES)
def collective(request):
    return SURFACES[request.param]
