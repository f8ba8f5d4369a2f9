"""Users' tables as files: CSV, TSV, Parquet, Excel and JSON Lines, a chunk of rows at a time."""

from cll_jax.tables.reading import Table, read_table
from cll_jax.tables.source import Options
from cll_jax.tables.writing import spreadsheet_text, table_format, write_table

__all__ = ["Options", "Table", "read_table", "spreadsheet_text", "table_format", "write_table"]
