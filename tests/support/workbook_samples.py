"""Small .xlsx files."""

import openpyxl


def write_workbook(path, *sheets, edit=lambda workbook: None):
    """Each sheet is a list of rows. A cell is a value, or a value and its number format."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for index, rows in enumerate(sheets, 1):
        sheet = workbook.create_sheet(f"Sheet {index}")
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                if isinstance(cell, tuple):
                    sheet.cell(row, column, cell[0]).number_format = cell[1]
                else:
                    sheet.cell(row, column, cell)
    edit(workbook)
    workbook.save(path)
    return path
