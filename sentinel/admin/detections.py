from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from argos_site.backoffice.address_search import AddressSearchMixin
from argos_site.backoffice.model_admin import ReadOnlyAdmin
from argos_site.core.fingerprints import find_fingerprint_prefix
from sentinel.admin.origins import OriginColumnsMixin
from sentinel.models import Detection


@admin.register(Detection)
class DetectionAdmin(AddressSearchMixin, OriginColumnsMixin, ReadOnlyAdmin):
    list_display = ["created_at", "rule", "subject", "action", "was_enforced"]
    fields = [*list_display, "detail", "address", "country", "network"]
    list_filter = ["was_enforced", "rule", "created_at"]
    address_field = "address"
    search_fields = ["subject__startswith", "country__iexact", "network__icontains"]
    search_help_text = "An address, range, card fingerprint, country code or network"

    def search_text(
        self, request: HttpRequest, detections: QuerySet[Detection], term: str
    ) -> tuple[QuerySet[Detection], bool]:
        if prefix := find_fingerprint_prefix(term):
            return detections.filter(subject__startswith=f"card {prefix}"), False
        return super().search_text(request, detections, term)
