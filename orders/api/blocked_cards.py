from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Router, Schema
from ninja.pagination import paginate
from pydantic import BaseModel, Field

from argos_site.api.auth import admin_key, get_caller_name
from argos_site.api.fields import BodyId, Seconds, Text
from orders.checkout import blocked_cards
from orders.models import BlockedCard

router = Router(tags=["orders"], auth=admin_key)


class BlockedCardIn(BaseModel):
    order_id: BodyId | None = Field(None, description="Blocks the last card that was tried for this order.")
    fingerprint: Text = Field("", description="In place of `order_id`.")
    seconds: Seconds | None = Field(None, description="By default, the block is permanent.")
    reason: Text = ""


class BlockedCardOut(Schema):
    fingerprint: str
    last_four: str
    reason: str
    created_at: datetime
    created_by: str
    expires_at: datetime | None


@router.get("/orders/blocked-cards", response=list[BlockedCardOut])
@paginate
def list_blocked_cards(request: HttpRequest) -> QuerySet[BlockedCard]:
    """List the active blocks, newest first."""
    return BlockedCard.objects.active()


@router.post("/orders/blocked-cards", response={201: BlockedCardOut})
def block_card(request: HttpRequest, body: BlockedCardIn) -> BlockedCard:
    return blocked_cards.block_card(**body.model_dump(), performed_by=get_caller_name(request))


@router.delete("/orders/blocked-cards/{fingerprint}", response={204: None})
def unblock_card(request: HttpRequest, fingerprint: Text) -> None:
    blocked_cards.unblock_card(fingerprint=fingerprint, performed_by=get_caller_name(request))
