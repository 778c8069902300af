import re
from typing import NamedTuple

from django.utils.crypto import salted_hmac

from argos_site.core.errors import InvalidInputError


class Card:
    """A card number on its way to the authoriser. Printing or logging it shows the last four digits only."""

    def __init__(self, number: str) -> None:
        self._digits = re.sub(r"[\s-]", "", number)
        if not re.fullmatch("[0-9]{12,19}", self._digits):
            raise InvalidInputError("credit_card_number: expected 12 to 19 digits, with spaces, dashes or neither.")
        self.last_four = self._digits[-4:]
        # Keyed, because a plain hash of a card number can be reversed by brute force.
        self.fingerprint = salted_hmac("argos.card", self._digits, algorithm="sha256").hexdigest()[:32]

    def __repr__(self) -> str:
        return f"<Card ending {self.last_four}>"

    def format_for_authorizer(self) -> str:
        return "-".join(re.findall(".{1,4}", self._digits))


class PaymentMethod(NamedTuple):
    """A card that the buyer's browser gave to Stripe. The other fields are empty until Stripe has been asked."""

    id: str
    fingerprint: str = ""
    last_four: str = ""
