import csv
import io

import fastexcel
import polars as pl

from tellwhy.core.exports import export_table


def test_exports_escape_formulas():
    texts = ["=1+1", "{=1+1}", "@SUM(A1)", "-2+3", "-4.5", "Zoë"]
    frame = pl.DataFrame({"=name": texts})
    cells = [
        row[0] for row in csv.reader(io.StringIO(export_table(frame, "csv").decode("utf-8-sig")))
    ]
    assert cells == ["'=name", "'=1+1", "{=1+1}", "'@SUM(A1)", "'-2+3", "-4.5", "Zoë"]
    assert fastexcel.read_excel(export_table(frame, "xlsx")).load_sheet(0).to_polars().equals(frame)
