from collections.abc import Collection, Iterable
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db.models import CharField, Field, ForeignKey, Lookup

from argos_site.core.json import encode_json
from argos_site.core.limits import MAX_ID
from argos_site.db.vendor import is_sqlite


def format_integers(values: Iterable[int]) -> str:
    """Return an SQL list. The `d` format raises for anything but an integer, so this cannot inject SQL."""
    return ", ".join([f"{value:d}" for value in values])


def build_in_condition(column: str, values: Collection[int] | Collection[str]) -> tuple[str, Any]:
    """Return SQL for `column IN values`, and its one parameter. The SQL is constant, so it can be prepared."""
    items: list[Any] = [value for value in values if isinstance(value, str) or abs(value) <= MAX_ID]
    if is_sqlite():
        return f"{column} IN (SELECT value FROM json_each(%s))", encode_json(items).decode()
    if items and isinstance(items[0], str):
        return f"{column} = ANY(%s)", items
    return f"{column} = ANY(%s::bigint[])", f"{{{format_integers(items)}}}"  # psycopg adapts a list slowly


@Field.register_lookup
@ForeignKey.register_lookup
class InIntegers(Lookup[Any]):
    """`__in` for a batch of ids. It writes them into the SQL, which is far faster than adapting a parameter each."""

    lookup_name = "in_integers"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        if not (id_list := format_integers(self.rhs)):
            raise EmptyResultSet
        column, parameters = self.process_lhs(compiler, connection)
        return f"{column} IN ({id_list})", parameters


@CharField.register_lookup
class UpperExact(Lookup[Any]):
    """`__iexact` that can use an index on `Upper(field)`. On SQLite, `__iexact` is a LIKE, which cannot."""

    lookup_name = "upper_exact"

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, column_parameters = self.process_lhs(compiler, connection)
        value, value_parameters = self.process_rhs(compiler, connection)
        return f"UPPER({column}) = UPPER({value})", (*column_parameters, *value_parameters)
