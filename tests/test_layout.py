"""The tests' own order: they share code only through tests/support, and declare their imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support.project import ROOT


def imported_modules():
    for path in [*ROOT.glob("tests/**/*.py"), *ROOT.glob("trials/*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_no_test_imports_another():
    own = {name for name in imported_modules() if name.split(".")[0] == "tests"}
    assert {name for name in own if not name.startswith("tests.support.")} == set()


def test_every_library_that_a_test_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["test"]
    declared = {re.match(r"[\w-]+", one)[0] for one in wanted}
    libraries = {name.split(".")[0] for name in imported_modules()} - sys.stdlib_module_names
    libraries -= {"polars_outliers", "tests", "trials"}
    provided = packages_distributions()
    assert {one for one in libraries if not declared & {one, *provided.get(one, ())}} == set()
