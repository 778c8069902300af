from datetime import datetime
from functools import partial
from typing import Annotated

from django.http import HttpRequest
from ninja import Router, Schema
from pydantic import BaseModel, Field, StrictBool, StringConstraints

from argos_site.api.auth import AsyncKeyAuth, get_caller_name
from argos_site.api.fields import NO_NUL, BodyId, PathId, UtcDatetime
from argos_site.runtime.threads import run_in_thread
from orders.drops import drops
from orders.models import Drop
from orders.models.drops import MAX_DROP_NAME_LENGTH, MAX_LIMIT_PER_BUYER

MAX_PRODUCTS = 1000

router = Router(tags=["drops"])

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_DROP_NAME_LENGTH), NO_NUL]


class NewDrop(BaseModel):
    name: Name
    product_ids: list[BodyId] = Field(min_length=1, max_length=MAX_PRODUCTS)
    opens_at: UtcDatetime
    closes_at: UtcDatetime | None = Field(None, description="Required for a draw.")
    limit_per_buyer: int = Field(strict=True, ge=1, le=MAX_LIMIT_PER_BUYER, description="Across all the products.")
    mode: Drop.Mode
    keyed_carts_only: StrictBool = Field(False, description="Accept only carts that were created with an API key.")


class DropOut(Schema):
    id: int = Field(validation_alias="drop.pk")
    name: str = Field(validation_alias="drop.name")
    product_ids: list[int]
    opens_at: datetime = Field(validation_alias="drop.opens_at")
    closes_at: datetime | None = Field(validation_alias="drop.closes_at")
    limit_per_buyer: int = Field(validation_alias="drop.limit_per_buyer")
    mode: Drop.Mode = Field(validation_alias="drop.mode")
    keyed_carts_only: bool = Field(validation_alias="drop.keyed_carts_only")
    state: Drop.State = Field(validation_alias="drop.state")


@router.post("/orders/drops", auth=AsyncKeyAuth(), response={201: DropOut})
async def create_drop(request: HttpRequest, body: NewDrop) -> drops.DropView:
    """From this call on, the products are sold only through the drop."""
    drop = await run_in_thread(partial(drops.save_drop, **body.model_dump(), performed_by=get_caller_name(request)))
    return drops.DropView(drop, sorted(set(body.product_ids)))


@router.get("/orders/drops/{drop_id}", response=DropOut)
async def read_drop(request: HttpRequest, drop_id: PathId) -> drops.DropView:
    """`product_ids` omits drafts."""
    return await drops.read_drop(drop_id=drop_id)
