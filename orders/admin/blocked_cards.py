from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from unfold.widgets import UnfoldAdminBigIntegerFieldWidget

from argos_site.backoffice.durations import DurationField
from argos_site.backoffice.model_admin import AddOnlyAdmin, get_staff_name
from argos_site.backoffice.search import parse_last_fours
from argos_site.core.fingerprints import find_fingerprint_prefix
from argos_site.core.limits import MAX_ID
from orders.checkout.blocked_cards import block_card, unblock_card
from orders.models import BlockedCard


class BlockedCardForm(forms.ModelForm[BlockedCard]):
    order_id = forms.IntegerField(
        label="Order",
        min_value=1,
        max_value=MAX_ID,
        help_text="The last card that was tried for this order is blocked.",
        widget=UnfoldAdminBigIntegerFieldWidget,
    )
    seconds = DurationField(required=False)


@admin.register(BlockedCard)
class BlockedCardAdmin(AddOnlyAdmin):
    form = BlockedCardForm
    add_fields = ["order_id", "seconds", "reason"]
    fields = ["fingerprint", "last_four", "reason", "created_at", "created_by", "expires_at", "unblocked_by"]
    list_display = ["last_four", "is_active", "fingerprint", "created_at", "created_by", "expires_at"]
    search_fields = ["fingerprint__startswith"]
    search_help_text = "A card's fingerprint or last four digits"
    actions = ["unblock_cards"]

    def get_search_results(self, request: HttpRequest, blocks: QuerySet[Any], term: str) -> tuple[QuerySet[Any], bool]:
        if prefix := find_fingerprint_prefix(term):
            return blocks.filter(fingerprint__startswith=prefix), False
        matches, _ = super().get_search_results(request, blocks, term)
        return matches | blocks.filter(last_four__in=parse_last_fours(term)), False

    def get_record_actions(self, block: BlockedCard) -> list[str]:
        return self.actions if self.is_active(block) else []

    @admin.display(boolean=True, description="In force")
    def is_active(self, block: BlockedCard) -> bool:
        return block.expires_at is None or block.expires_at > timezone.now()

    def save_model(self, request: HttpRequest, obj: BlockedCard, form: Any, change: bool) -> None:
        block = block_card(**form.cleaned_data, performed_by=get_staff_name(request))
        obj.pk, obj.fingerprint = block.pk, block.fingerprint

    @admin.action(description="Unblock the card", permissions=["run_action"])
    def unblock_cards(self, request: HttpRequest, blocks: Any) -> None:
        self.apply_to_each(
            request,
            set(blocks.active().values_list("fingerprint", flat=True)),
            lambda fingerprint: unblock_card(fingerprint=fingerprint, performed_by=get_staff_name(request)),
        )
