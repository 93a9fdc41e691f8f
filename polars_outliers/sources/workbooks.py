"""A workbook's sheet as cells of text, which are then typed as those of a CSV file are."""

from pathlib import Path

import polars as pl

from polars_outliers.errors import SourceError, suggest
from polars_outliers.sources.extras import require_extra
from polars_outliers.sources.spelling import Spelling

_EXACT_IN_FLOATS = 2**53


def read_sheet(path: Path, spelling: Spelling) -> tuple[pl.DataFrame, set[int]]:
    """Also the places of the columns with fractions in number cells, whose mark is the point."""
    rows = _values(path, spelling.sheet, spelling.skip_rows)
    columns = list(zip(*rows, strict=True))
    cells = pl.DataFrame(
        [pl.Series(str(at), list(map(_text, one)), pl.String) for at, one in enumerate(columns)]
    )
    return cells, {
        place
        for place, column in enumerate(columns)
        if any(isinstance(value, float) and not value.is_integer() for value in column)
    }


def _values(path: Path, sheet: str | None, skip_rows: int | None) -> list[list[object]]:
    require_extra("excel", f"{path} is a workbook")
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                advice = suggest(sheet, book.sheet_names, "sheets")
                raise SourceError(f"{path} has no sheet {sheet!r}. {advice}")
            visible = [
                one.name
                for one in book.sheets_metadata
                if (one.typ, one.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
            names = [sheet] if sheet else visible
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            filled = [one for one in sheets if one.height]
            if len(filled) > 1:
                listed = ", ".join(repr(one.name) for one in filled)
                raise SourceError(f"{path} has several sheets: {listed}. Give sheet.")
            rows = filled[0].to_python(skip_empty_area=skip_rows is None) if filled else []
    except CalamineError as error:
        raise SourceError(f"Cannot read the workbook {path}: {error}") from error
    return [list(row) for row in rows[skip_rows:]]


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_IN_FLOATS:
        return str(int(value))  # a sheet has only floats
    return str(value)
