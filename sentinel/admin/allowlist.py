from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from argos_site.backoffice.address_search import AddressSearchMixin
from argos_site.backoffice.durations import DurationField
from argos_site.backoffice.filters import ActiveFilter
from argos_site.backoffice.model_admin import AddOnlyAdmin, get_staff_name
from sentinel.admin.targets import TargetForm, confirm_wide_range
from sentinel.bans import allowlist
from sentinel.models import AllowedAddress


class AllowlistEntryForm(TargetForm):
    seconds = DurationField(required=False)


@admin.register(AllowedAddress)
class AllowlistAdmin(AddressSearchMixin, AddOnlyAdmin):
    menu_title = "Allowlist"
    form = AllowlistEntryForm
    add_fields = ["target", "seconds", "reason"]
    fields = list_display = ["target", "describe_state", "reason", "expires_at", "created_at", "created_by"]
    list_filter = [ActiveFilter]
    address_field = "target"
    search_fields = ["target", "reason"]
    actions = ["remove_entries"]

    def get_record_actions(self, entry: AllowedAddress) -> list[str]:
        return self.actions

    @admin.display(description="State")
    def describe_state(self, entry: AllowedAddress) -> str:
        if entry.expires_at is None:
            return "Permanent"
        return "In force" if entry.expires_at > timezone.now() else "Expired"

    def save_model(self, request: HttpRequest, obj: AllowedAddress, form: Any, change: bool) -> None:
        confirm_wide_range(request, obj.target, verb="Allow", consequence="No ban or rate limit will apply to them.")
        obj.pk = allowlist.add_to_allowlist(**form.cleaned_data, performed_by=get_staff_name(request)).pk

    @admin.action(description="Remove from the allowlist", permissions=["run_action"])
    def remove_entries(self, request: HttpRequest, entries: QuerySet[AllowedAddress]) -> None:
        self.apply_to_each(request, entries, lambda entry: allowlist.remove_from_allowlist(target=entry.target))
