from django.db.models import Model, QuerySet
from ninja import Field, Schema
from ninja.pagination import LimitOffsetPagination
from pydantic import BaseModel

from argos_site.core.limits import MAX_INTEGER

MAX_LIMIT = 1000


class PageQuery(Schema):
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    offset: int = Field(0, ge=0, le=MAX_INTEGER)


class Pagination(LimitOffsetPagination):
    """For `@paginate` on synchronous views."""

    Input = PageQuery  # type: ignore[assignment]

    def __init__(self, **kwargs: object) -> None:
        super().__init__(max_limit=MAX_LIMIT)


class Page[Item](BaseModel):
    items: list[Item]
    count: int


def get_page[Row: Model](rows: QuerySet[Row], query: PageQuery) -> tuple[list[Row], int]:
    """Return one page and the total count, for a view that converts the rows or runs the queries itself."""
    return list(rows[query.offset : query.offset + query.limit]), rows.count()
