from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest

from argos_site.core.addresses import Network
from argos_site.core.errors import InvalidInputError
from argos_site.db.address_search import filter_covering, filter_within, find_network


class AddressSearchMixin:
    """If the search term includes an address or range, finds the rows whose `address_field` overlaps it."""

    address_field: str

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> tuple[QuerySet[Any], bool]:
        if (network := find_network(term)) is None:
            return self.search_text(request, rows, term)
        try:
            return self.search_network(rows, network), False
        except InvalidInputError as error:
            messages.error(request, str(error))
            return rows.none(), False

    def search_network(self, rows: QuerySet[Any], network: Network) -> QuerySet[Any]:
        return filter_within(rows, self.address_field, network) | filter_covering(rows, self.address_field, network)

    def search_text(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> tuple[QuerySet[Any], bool]:
        """Search for a term that includes no address. By default, in `search_fields`."""
        return super().get_search_results(request, rows, term)  # type: ignore[misc]
