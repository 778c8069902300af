from django.core.exceptions import ValidationError
from django.core.validators import URLValidator

from argos_site.bus.order_events import Tracking
from argos_site.core.errors import InvalidFieldsError

MAX_LENGTHS = {"carrier": 100, "tracking_number": 100, "tracking_url": 2000}

_validate_url = URLValidator(schemes=["http", "https"])


def parse_tracking(*, carrier: str = "", tracking_number: str = "", tracking_url: str = "") -> Tracking | None:
    """Validate the fields, which buyers receive by e-mail. Return None if all are empty."""
    tracking = Tracking(carrier.strip(), tracking_number.strip(), tracking_url.strip())
    errors = {
        name: f"expected one line of at most {max_length} printable characters"
        for name, max_length in MAX_LENGTHS.items()
        if len(value := getattr(tracking, name)) > max_length or not value.isprintable()
    }
    if tracking.tracking_url:
        try:
            _validate_url(tracking.tracking_url)
        except ValidationError:
            errors["tracking_url"] = "expected an http or https URL"
    if errors:
        raise InvalidFieldsError(errors)
    return None if tracking == Tracking() else tracking
