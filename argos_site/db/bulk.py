"""Bulk statements that the ORM lacks or runs too slowly, for both PostgreSQL and SQLite."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import batched, chain
from typing import Any

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Model, QuerySet

from argos_site.db.lookups import build_in_condition
from argos_site.db.pipeline import Row, fetch_rows, run_statement
from argos_site.db.vendor import is_sqlite

BATCH_SIZE = 5000
_SQLITE_MAX_PARAMETERS = 32_000
SQLITE_YIELD_SECONDS = 0.12  # a writer that waits for the lock polls it at least every 0.1 seconds
SQLITE_MAX_YIELD_SECONDS = 2


def insert_rows(
    model: type[Model],
    fields: Sequence[str],
    rows: Sequence[Sequence[int | str | bytes | None]],
    *,
    shared: dict[str, Any] | None = None,
    on_conflict: str = "",
    returning: str = "",
) -> Iterator[Row]:
    """`bulk_create` without a model instance per row, which is most of its cost on the hot paths.

    `shared` holds values common to all rows. `on_conflict` and `returning` are the SQL after those keywords.
    """
    shared = shared or {}
    insert, types = _build_insert(model, tuple(fields), tuple(shared))
    constants, results = adapt_values(model, **shared), []
    # Without a WHERE, SQLite reads ON CONFLICT as a join condition.
    suffix = f"WHERE true ON CONFLICT {on_conflict}" if on_conflict else ""
    for source, parameters in _iter_row_sources(types, rows):
        if returning:
            results.append(fetch_rows(f"{insert} {source} {suffix} RETURNING {returning}", constants + parameters))
        else:
            run_statement(f"{insert} {source} {suffix}", constants + parameters)
    return chain(*results)


@cache
def _build_insert(
    model: type[Model], fields: tuple[str, ...], shared_fields: tuple[str, ...]
) -> tuple[str, tuple[str, ...]]:
    """Return the statement up to its row source, and the types of `fields`."""
    names = ", ".join(f'"{name}"' for name in fields + shared_fields)
    insert = f"INSERT INTO {model._meta.db_table} ({names}) SELECT *{', %s' * len(shared_fields)} FROM"
    return insert, tuple(_get_cast_type(model, name) for name in fields)


def adapt_values(model: type[Model], /, **values: Any) -> list[Any]:
    """Return field values as parameters for raw SQL."""
    database = connections[DEFAULT_DB_ALIAS]  # once, because each use of `connection` looks it up again
    return [get_field(model, name).get_db_prep_save(value, database) for name, value in values.items()]


def get_field(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name)


@cache
def _get_cast_type(model: type[Model], name: str) -> str:
    column_type = str(get_field(model, name).db_type(connection))
    # A cast to varchar(n) truncates silently. Assigning text to the column raises an error instead.
    return "text" if column_type.startswith("varchar") else column_type


def add_to_column(model: type[Model], column: str, amounts: dict[int, int]) -> None:
    """Add a different amount to each row, by primary key, in one statement."""
    update = f"UPDATE {model._meta.db_table} SET {column} = {column} + input_rows.column2"
    condition, id_parameter = build_in_condition("id", amounts)  # the join alone may be planned as a scan of the table
    for source, parameters in _iter_row_sources(("bigint", "bigint"), list(amounts.items())):
        run_statement(
            f"{update} FROM {source} WHERE id = input_rows.column1 AND {condition}", [*parameters, id_parameter]
        )


def get_missing_values(model: type[Model], column: str, values: Sequence[int | str | bytes]) -> list[Any]:
    """Return those of `values` that no row has in `column`, which must be unique."""
    # A scalar subquery always uses the index. NOT EXISTS may be planned as a scan of the whole table.
    lookup = f'SELECT 1 FROM {model._meta.db_table} WHERE "{column}" = input_rows.column1'
    return [
        value
        for source, parameters in _iter_row_sources((_get_cast_type(model, column),), [(value,) for value in values])
        for (value,) in fetch_rows(f"SELECT column1 FROM {source} WHERE ({lookup}) IS NULL", parameters)
    ]


def _iter_row_sources(types: tuple[str, ...], rows: Sequence[Sequence[Any]]) -> Iterator[tuple[str, list[Any]]]:
    """Yield SQL for a table called `input_rows`, with columns column1, column2..., and its parameters."""
    if is_sqlite():
        row_sql = f"({', '.join(['%s'] * len(types))})"
        for chunk in batched(rows, _SQLITE_MAX_PARAMETERS // len(types), strict=False):
            yield (
                f"(VALUES {', '.join([row_sql] * len(chunk))}) input_rows",
                [value for row in chunk for value in row],
            )
    elif rows:
        yield _build_json_source(types), [msgspec.json.encode(rows).decode()]


@cache
def _build_json_source(types: tuple[str, ...]) -> str:
    """The rows are one JSON parameter, because psycopg quotes an array's elements one by one, in Python."""
    columns = ", ".join(
        f"decode(r->>{n}, 'base64') column{n + 1}" if name == "bytea" else f"(r->>{n})::{name} column{n + 1}"
        for n, name in enumerate(types)
    )
    return f"(SELECT {columns} FROM jsonb_array_elements(%s::jsonb) r) input_rows"


def yield_write_lock(*, held_seconds: float = 0) -> None:
    """Call this between consecutive transactions. SQLite's lock has no queue, so they would starve other writers.

    Pausing for `held_seconds`, the last transaction's duration, adapts the pause to a slow or contended machine.
    """
    if is_sqlite():
        time.sleep(min(max(SQLITE_YIELD_SECONDS, held_seconds), SQLITE_MAX_YIELD_SECONDS))


def delete_in_batches(rows: QuerySet[Any]) -> None:
    """Delete in short transactions, so that pruning holds SQLite's write lock only briefly."""
    _process_in_batches(rows, lambda batch: batch.delete()[0])


def update_in_batches(rows: QuerySet[Any], **values: Any) -> None:
    """Update in short transactions. `rows` must exclude updated rows, or the loop never ends."""
    _process_in_batches(rows, lambda batch: batch.update(**values))


def _process_in_batches(rows: QuerySet[Any], process_batch: Callable[[QuerySet[Any]], int]) -> None:
    while row_count := process_batch(rows.filter(pk__in=rows.order_by().values("pk")[:BATCH_SIZE])):
        if row_count >= BATCH_SIZE:
            yield_write_lock()
