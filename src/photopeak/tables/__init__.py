"""Users' tables: CSV and Excel in, as people keep them, and CSV out that is safe to open.

table = read_table(path, {"id": ["patient"], "age": [], "sex": ["gender"]}, required=["id"])
for row in table:
    print(row.line, row["id"], row.number("age"), table.units.get("age"))
"""

from photopeak.tables.cells import is_missing, key_of, parse_date, parse_number, parse_yes_no
from photopeak.tables.distinct import by_distinct
from photopeak.tables.reading import read_table
from photopeak.tables.table import Row, Table
from photopeak.tables.writing import write_columns, write_table

__all__ = [
    "Row",
    "Table",
    "by_distinct",
    "is_missing",
    "key_of",
    "parse_date",
    "parse_number",
    "parse_yes_no",
    "read_table",
    "write_columns",
    "write_table",
]
