import pytest


@pytest.fixture(autouse=True)
def _(in_empty_folder):
    """Every test here writes files."""
