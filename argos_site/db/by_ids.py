"""Reads, updates and deletes rows by a batch of integer ids.

Under load, the ORM takes longer to compile these statements than PostgreSQL takes to run them.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Model
from django.db.transaction import TransactionManagementError

from argos_site.db.bulk import adapt_values, get_field
from argos_site.db.lookups import build_in_condition
from argos_site.db.pipeline import Row, fetch_rows, run_statement
from argos_site.db.vendor import is_sqlite


class RowLock(StrEnum):
    NONE = ""
    WAIT = "FOR NO KEY UPDATE"
    SKIP_LOCKED = "FOR NO KEY UPDATE SKIP LOCKED"


@dataclass(frozen=True, slots=True)
class IdSubquery:
    """The ids of the rows whose `column` is in `values`. As `ids` of `select_values`, it needs no round trip."""

    model: type[Model]
    column: str
    values: Collection[int]

    def __iter__(self) -> Iterator[int]:
        sql, parameter = self.build_sql()
        return (pk for (pk,) in fetch_rows(sql, [parameter]))

    def build_sql(self) -> tuple[str, Any]:
        condition, parameter = build_in_condition(self.column, self.values)
        return f"SELECT id FROM {self.model._meta.db_table} WHERE {condition}", parameter


def select_values(
    model: type[Model], names: tuple[str, ...], column: str, ids: Iterable[int], lock: RowLock = RowLock.NONE
) -> Iterator[Row]:
    """Return the fields `names` of the rows whose `column` is in `ids`.

    Rows are returned and locked in primary key order, so two callers cannot deadlock.
    """
    if lock and not connection.in_atomic_block:
        raise TransactionManagementError(f"Locking {model.__name__} rows requires a transaction.")
    if isinstance(ids, IdSubquery) and not is_sqlite():
        subquery, id_parameter = ids.build_sql()
        condition = f"{column} = ANY(ARRAY({subquery}))"
    elif not (ids := list(ids)):
        return iter(())
    elif is_sqlite():  # its values need the ORM's converters, and its transaction is already exclusive
        return iter(model._base_manager.filter(**{f"{column}__in_integers": ids}).order_by("pk").values_list(*names))
    else:
        condition, id_parameter = build_in_condition(column, ids)
    select, converters = _build_select(model, names)
    rows = fetch_rows(f"{select} WHERE {condition} ORDER BY id {lock}", [id_parameter])
    for index, convert in converters:
        rows = _convert_column(rows, index, convert)
    return rows


def select_instances[M: Model](
    model: type[M], column: str, ids: Iterable[int], lock: RowLock = RowLock.NONE
) -> Iterator[M]:
    names = _get_attribute_names(model)
    return (model.from_db(DEFAULT_DB_ALIAS, names, row) for row in select_values(model, names, column, ids, lock))


def update_rows(model: type[Model], primary_keys: Iterable[int], **values: Any) -> None:
    if primary_keys := list(primary_keys):
        assignments = ", ".join(f'"{name}" = %s' for name in values)
        condition, id_parameter = build_in_condition("id", primary_keys)
        parameters = [*adapt_values(model, **values), id_parameter]
        run_statement(f"UPDATE {model._meta.db_table} SET {assignments} WHERE {condition}", parameters)


def delete_rows(model: type[Model], primary_keys: Collection[int]) -> None:
    """Unlike the ORM, it does not cascade."""
    condition, id_parameter = build_in_condition("id", primary_keys)
    run_statement(f"DELETE FROM {model._meta.db_table} WHERE {condition}", [id_parameter])


def _convert_column(rows: Iterator[Row], index: int, from_db_value: Any) -> Iterator[Row]:
    database = connections[DEFAULT_DB_ALIAS]
    return ((*row[:index], from_db_value(row[index], None, database), *row[index + 1 :]) for row in rows)


@cache
def _build_select(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[tuple[int, Any]]]:
    """Return the statement's start, and the index and `from_db_value` of each field that has one."""
    fields = [get_field(model, name) for name in names]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    converters = [(index, field.from_db_value) for index, field in enumerate(fields) if hasattr(field, "from_db_value")]
    return f"SELECT {columns} FROM {model._meta.db_table}", converters


@cache
def _get_attribute_names(model: type[Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.concrete_fields)
