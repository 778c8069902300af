import re
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from argos_site.backoffice.address_search import AddressSearchMixin
from argos_site.backoffice.durations import DurationField
from argos_site.backoffice.filters import ActiveFilter
from argos_site.backoffice.html import render_table
from argos_site.backoffice.model_admin import AddOnlyAdmin, Outcome, get_staff_name
from argos_site.core.addresses import Network, parse_target
from argos_site.core.errors import ConflictError, InvalidInputError
from sentinel.admin.origins import OriginColumnsMixin
from sentinel.admin.targets import TargetForm, confirm_wide_range
from sentinel.bans import allowlist, overlaps, service
from sentinel.models import Ban


class BanForm(TargetForm):
    seconds = DurationField(initial="10m")


class EnforcedFilter(ActiveFilter):
    def queryset(self, request: HttpRequest, queryset: Any) -> QuerySet[Ban]:
        return queryset & overlaps.get_enforced_bans() if self.value() else queryset


@admin.register(Ban)
class BanAdmin(AddressSearchMixin, OriginColumnsMixin, AddOnlyAdmin):
    form = BanForm
    add_fields = ["target", "seconds", "reason"]
    fields = [
        "target",
        "describe_state",
        "country",
        "network",
        "reference",
        "rule",
        "reason",
        "render_evidence",
        "created_at",
        "created_by",
        "expires_at",
        "lifted_by",
    ]
    list_display = ["target", "describe_state", "rule", "reference", "created_at", "expires_at", "lifted_by"]
    list_filter = [EnforcedFilter]
    address_field = "target"
    search_fields = ["target__startswith", "country__iexact", "network__icontains"]
    search_help_text = "An address, range, reference, country code or network"
    actions = ["lift_bans", "allow_for_one_day"]

    def search_text(self, request: HttpRequest, bans: QuerySet[Ban], term: str) -> tuple[QuerySet[Ban], bool]:
        if references := re.findall(r"\b[0-9A-F]{10}\b", term.upper()):
            return bans.filter(reference__in=references), False
        return super().search_text(request, bans, term)

    def get_record_actions(self, ban: Ban) -> list[str]:
        if not ban.is_active:
            return []
        return self.actions if _is_single_client(ban.target) else ["lift_bans"]

    def has_allowlist_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("sentinel.add_allowedaddress")

    @admin.display(description="State")
    def describe_state(self, ban: Ban) -> str:
        return overlaps.describe_state(ban)

    @admin.display(description="Evidence")
    def render_evidence(self, ban: Ban) -> str:
        return render_table(
            ["Field", "Value"], [(name.replace("_", " "), value) for name, value in ban.evidence.items()]
        )

    def save_model(self, request: HttpRequest, obj: Ban, form: Any, change: bool) -> None:
        confirm_wide_range(request, obj.target, verb="Ban", consequence="Every buyer among them will be refused.")
        ban = service.add_ban(**form.cleaned_data, performed_by=get_staff_name(request))
        obj.pk, obj.reference = ban.pk, ban.reference
        if overlaps.is_allowlisted(ban.target):
            messages.warning(request, f"{ban.target} is not refused, because the allowlist overrides this ban.")

    @admin.action(description="Lift the ban", permissions=["run_action"])
    def lift_bans(self, request: HttpRequest, bans: QuerySet[Ban]) -> None:
        def lift_ban(ban: Ban) -> Outcome:
            if not ban.is_active:  # its target may have a newer ban, which was not selected
                raise ConflictError(f"The ban on {ban} had already ended, so nothing was lifted.")
            service.lift_ban(target=ban.target, performed_by=get_staff_name(request))
            return _get_outcome(ban, f"Lifted the ban on {ban.target}.")

        # Ranges first, so that no outcome names a ban that this action is about to lift.
        self.apply_to_each(request, sorted(bans, key=lambda ban: -Network.parse(ban.target).host_bits), lift_ban)

    @admin.action(description="Allow for a day", permissions=["allowlist"])
    def allow_for_one_day(self, request: HttpRequest, bans: QuerySet[Ban]) -> None:
        def allow_client(ban: Ban) -> Outcome:
            if not _is_single_client(ban.target):
                raise InvalidInputError(f"{ban.target} is a range. Add the buyer's own address to the allowlist.")
            allowlist.add_to_allowlist(
                target=ban.target, seconds=86_400, reason=f"Ban {ban.reference}", performed_by=get_staff_name(request)
            )
            return _get_outcome(ban, f"Allowed {ban.target} for a day.")

        self.apply_to_each(request, bans, allow_client)


def _get_outcome(ban: Ban, summary: str) -> Outcome:
    causes = overlaps.describe_remaining_refusals(ban)
    return Outcome(" ".join([summary, *causes]), messages.WARNING if causes else messages.SUCCESS)


def _is_single_client(target: str) -> bool:
    """Return whether `target` is one address, or one IPv6 /64."""
    return "/" not in target or parse_target(target.partition("/")[0]) == target
