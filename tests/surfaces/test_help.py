"""What an editor and docs/api.md show agrees with what the functions take."""

import ast
import dataclasses
import doctest
import inspect
import re
from pathlib import Path

import pytest

import polars_outliers as po
from polars_outliers.methods import METHODS
from tests.support.project import ROOT

PUBLIC = {name: getattr(po, name) for name in po.__all__}
PUBLIC |= {f"checks.{name}": getattr(po.checks, name) for name in po.checks.__all__}
FUNCTIONS = {name: one for name, one in PUBLIC.items() if inspect.isfunction(one)}
PAGE = (ROOT / "docs" / "api.md").read_text("utf-8")


def bare_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([one.replace(annotation=one.empty) for one in parameters])


@pytest.mark.parametrize("name", METHODS)
def test_a_functions_options_and_defaults_are_its_methods(name):
    parameters = list(inspect.signature(PUBLIC[name]).parameters.values())[1:]
    declared = {field.name: field.default for field in dataclasses.fields(METHODS[name])}
    assert {one.name: one.default for one in parameters} == declared


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_source_describes_every_option_and_has_an_example_that_runs(name, in_empty_folder):
    function = inspect.unwrap(FUNCTIONS[name])
    module = ast.parse(Path(inspect.getfile(function)).read_text("utf-8"))
    (node,) = (one for one in module.body if getattr(one, "name", "") == function.__name__)
    description, options, example = re.split(r"\n\n(?:Args|Example):\n", ast.get_docstring(node))
    assert description
    assert re.findall(r"^    (\w+): ", options, re.M) == list(bare_signature(function).parameters)
    names = {"po": po, "payments": po.make_transactions()}
    failed, tried = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(example, names, name, None, 0)
    )
    assert (failed, tried > 0) == (0, True)


def test_the_api_page_has_every_public_name_and_signature():
    shown = re.findall(r"^po\.([\w.]+)(\(.*?\))$", PAGE, re.M | re.S)
    shown = {name: " ".join(signature.split()) for name, signature in shown}
    assert shown == {name: str(bare_signature(one)) for name, one in FUNCTIONS.items()}
    assert [name for name in PUBLIC if f"po.{name}" not in PAGE] == []
