"""One query, whatever the format: the columns that were asked for, and what is odd in each row."""

from dataclasses import dataclass, field
from enum import IntEnum

from duckdb import DuckDBPyConnection

from gpumetrics._command import sql
from gpumetrics._command.errors import BadFileError
from gpumetrics._command.request import Request

_SAMPLED_RECORDS = 1_000
_NUMERIC = {"FLOAT", "DOUBLE"} | {
    f"{sign}{size}" for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
}


class Shape(IntEnum):
    WHOLE = 0
    BLANK = 1
    SHORT = 2
    LONG = 3


@dataclass(frozen=True)
class Scan:
    """A file as a table whose columns are c0, c1 and so on."""

    table: str
    places: dict[str, int]
    types: dict[int, str] = field(default_factory=dict)
    """Of the columns that are not just text."""
    decimal: str = "."
    shape: str = f"{Shape.WHOLE}"
    caption: str | None = None
    """The cell in which a totals row would say what it is."""

    def query(self, request: Request) -> str:
        """Beside each number, `unread` holds the cell's text if that is no number."""
        label = self.places[request.label]
        # Numbers are told apart sooner than their text.
        own_type = self.types.get(label) in _NUMERIC
        fields = [f"c{label}{'' if own_type else '::VARCHAR'} AS label"]
        fields.append(f"({self.shape})::UTINYINT AS shape")
        if self.caption is not None:
            fields.append(f"{self.caption} AS caption")
        if request.by is not None:
            fields.append(f"c{self.places[request.by]}::VARCHAR AS segment")
        parsed = []
        for index, name in enumerate(request.numbers):
            place, number = self.places[name], f"parsed{index}"
            parsed.append(f"{self._number(place, request)} AS {number}")
            fields.append(f"coalesce({number}, 0) AS number{index}")
            fields.append(
                f"CASE WHEN {number} IS NULL OR isnan({number}) "
                f"THEN coalesce(c{place}::VARCHAR, '') END AS unread{index}"
            )
        return f"SELECT {', '.join(fields)} FROM (SELECT *, {', '.join(parsed)} FROM {self.table})"

    def _number(self, place: int, request: Request) -> str:
        kind = self.types.get(place, "VARCHAR")
        if kind in _NUMERIC:
            return f"c{place}"
        if kind == "BOOLEAN":
            return f"c{place}::UTINYINT"
        # Decimals too go by way of text, which rounds them correctly.
        mark = request.decimal if kind == "VARCHAR" else None
        return sql.number(f"c{place}::VARCHAR", mark or self.decimal, is_certain=mark is not None)


def parquet(database: DuckDBPyConnection, path: str, request: Request) -> Scan:
    # The scan itself would rename a repeated column, so the names come from the schema's tree.
    schema = database.sql(f"SELECT name, num_children FROM parquet_schema({sql.file(path)})")
    names, nested = [], 0
    for name, children in schema.fetchall()[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children or 0
    table = (
        f"read_parquet({sql.file(path)}, hive_partitioning = false, binary_as_string = true) "
        f"AS file({', '.join(sql.aliases(len(names)))})"
    )
    types = database.sql(f"FROM {table}").types
    return Scan(table, request.locate(names), dict(enumerate(map(str, types))))


def json_lines(database: DuckDBPyConnection, path: str, request: Request) -> Scan:
    file = f"{sql.file(path)}, format = 'auto', hive_partitioning = false"
    sample = database.sql(
        f"SELECT json_keys(json) FROM read_json_objects({file}) LIMIT {_SAMPLED_RECORDS}"
    )
    keys = list(dict.fromkeys(key for (own,) in sample.fetchall() for key in own or ()))
    places = request.locate(keys)
    wanted = sorted(set(places.values()))
    if len({keys[place].lower() for place in wanted}) < len(wanted):
        raise BadFileError("two of the keys asked for differ only in letter case. Rename one.")
    columns = sql.text_columns(keys[place] for place in wanted)
    renamed = ", ".join(f"c{place}" for place in wanted)
    table = f"read_json({file}, records = true, columns = {columns}) AS file({renamed})"
    return Scan(table, places)
