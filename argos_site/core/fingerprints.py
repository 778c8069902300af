import re

QUOTED_FINGERPRINT_LENGTH = 16  # an alert or a detection quotes this many characters

_HEX_PREFIX = re.compile(rf"\b[0-9a-f]{{{QUOTED_FINGERPRINT_LENGTH}}}")
# Stripe's are case-sensitive. Unlike a word, they have a digit or a capital after the first character.
_STRIPE_FINGERPRINT = re.compile(rf"\b(?=\w+[0-9A-Z])(?=\w*[a-z])[0-9A-Za-z]{{{QUOTED_FINGERPRINT_LENGTH}}}\b")


def find_fingerprint_prefix(text: str) -> str:
    """Return the start of a card fingerprint in `text`, as an alert quotes it, or an empty string."""
    match = _HEX_PREFIX.search(text.lower()) or _STRIPE_FINGERPRINT.search(text)
    return match[0] if match else ""
