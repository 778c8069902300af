from typing import Any

from django.conf import settings
from django.http import HttpRequest

from sentinel.geo import Origin


class OriginColumnsMixin:
    """Adds the country and network to the change list if ARGOS_GEOIP_FILES is set."""

    list_display: Any

    def get_list_display(self, request: HttpRequest) -> list[str]:
        return [*self.list_display, *(Origin._fields if settings.ARGOS_GEOIP_FILES else ())]
