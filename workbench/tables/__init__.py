"""The one reader for tables that people give us, and the names in them. `spreadsheets` writes CSV."""

from workbench.tables.by_class import read_by_class, read_numbers_by_class
from workbench.tables.formats import read_text
from workbench.tables.table import IMAGE_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, TOTALS, UNNAMED, Table, read

__all__ = [
    "IMAGE_COLUMNS", "LABEL_COLUMNS", "PATH_COLUMNS", "TOTALS", "UNNAMED", "Table", "read", "read_by_class",
    "read_numbers_by_class", "read_text",
]  # fmt: skip
