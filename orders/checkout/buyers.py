"""Who an order is for, as given at checkout. No error from here quotes a value, because it is personal data."""

from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from msgspec.structs import replace

from argos_site.bus.order_events import ShippingAddress
from argos_site.core.errors import InvalidFieldsError
from orders.checkout.countries import parse_country_code


class Buyer(NamedTuple):
    email: str = ""
    shipping_address: ShippingAddress | None = None
    country: str = ""

    def require_contact_details(self) -> None:
        if missing := [name for name in ("email", "shipping_address") if not getattr(self, name)]:
            raise InvalidFieldsError(dict.fromkeys(missing, "this checkout requires it"))


def parse_buyer(*, email: str = "", shipping_address: ShippingAddress | None = None, country: str = "") -> Buyer:
    """Validate the fields. The address's country is the order's, and `country` must not contradict it."""
    country = parse_country_code(country, field_name="country")
    if (email := email.strip()) and not _is_valid_email(email):
        raise InvalidFieldsError({"email": "expected an address such as name@example.com"})
    if shipping_address is None:
        return Buyer(email, None, country)
    address_country = parse_country_code(shipping_address.country, field_name="shipping_address.country")
    if country not in ("", address_country):
        raise InvalidFieldsError({"country": f"it contradicts shipping_address.country, which is {address_country}"})
    return Buyer(email, replace(shipping_address, country=address_country), address_country)


def _is_valid_email(email: str) -> bool:
    try:
        validate_email(email)
    except ValidationError:
        return False
    return email.isprintable()  # Django accepts control characters in quotes, and line separators in the domain
