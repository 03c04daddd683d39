"""The worksheets of an Excel or OpenDocument workbook, as rows of text."""

import datetime
import zipfile
from pathlib import Path

from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError

MAX_WORKBOOK_BYTES = 500_000_000
"""The limit on a workbook's uncompressed size."""
MAX_WORKSHEET_CELLS = 20_000_000
_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_workbook(path: Path) -> bool:
    """Return whether `path` has a workbook's suffix and signature. Many programs export plain text as `.xls`."""
    if path.suffix.lower() not in _SUFFIXES:
        return False
    try:
        with open(path, "rb") as file:
            return file.read(4) in _SIGNATURES
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}.", path) from None


def read_worksheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each worksheet by its name, starting at cell A1. Date cells become ISO 8601 dates."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        if _get_uncompressed_size(path) > MAX_WORKBOOK_BYTES:
            raise InputError(f"the workbook is over the limit of {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.", path)
        with CalamineWorkbook.from_path(path) as workbook:
            worksheets = {}
            for name in (sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet):
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                if sheet.total_height * sheet.total_width > MAX_WORKSHEET_CELLS:
                    message = f"the worksheet {quote_text(name)} is over the limit of {MAX_WORKSHEET_CELLS:,} cells."
                    raise InputError(f"{message} Save the dates as CSV.", path)
                worksheets[name] = [list(map(_format_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
            return worksheets
    except (CalamineError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read the workbook ({error}). Save it again, or as CSV.", path) from None


def _get_uncompressed_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _format_cell(cell: object) -> str:
    if isinstance(cell, datetime.date):
        return cell.isoformat()[:10]
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()
