"""Field types for API input. Each rejects the values that its database column cannot store."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from argos_site.core.datetimes import convert_to_utc
from argos_site.core.durations import MAX_SECONDS
from argos_site.core.limits import MAX_ID, MAX_INTEGER


def _reject_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("text cannot contain a NUL character")
    return text


NO_NUL = AfterValidator(_reject_nul)

PathId = Annotated[int, Field(ge=0, le=MAX_ID)]
BodyId = Annotated[int, Field(strict=True, ge=0, le=MAX_ID)]
Quantity = Annotated[int, Field(strict=True, ge=1, le=MAX_INTEGER)]
Money = Annotated[Decimal, WithJsonSchema({"type": "number"})]
Amount = Annotated[Decimal, Field(ge=0, lt=10**12), WithJsonSchema({"type": "number", "minimum": 0})]
Seconds = Annotated[int, Field(strict=True, ge=1, le=MAX_SECONDS)]
UtcDatetime = Annotated[datetime, AfterValidator(convert_to_utc)]
Text = Annotated[str, Field(max_length=500), NO_NUL]
