"""Reduces the spellings of one mailbox or delivery address to one string. The results are only compared."""

import re
import unicodedata
from contextlib import suppress

from argos_site.bus.order_events import ShippingAddress

_GMAIL_DOMAINS = ("gmail.com", "googlemail.com")

_SPELLINGS = {  # by abbreviation
    "st": "street saint",
    "ave": "avenue av",
    "rd": "road",
    "blvd": "boulevard bd",
    "dr": "drive",
    "ln": "lane",
    "ct": "court",
    "pl": "place",
    "sq": "square",
    "ter": "terrace terr",
    "cir": "circle",
    "cres": "crescent",
    "cl": "close",
    "gdns": "gardens",
    "hwy": "highway",
    "pkwy": "parkway",
    "trl": "trail",
    "wy": "way",
    "mt": "mount",
    "ft": "fort",
    "bldg": "building",
    "fl": "floor flr",
    "n": "north",
    "s": "south",
    "e": "east",
    "w": "west",
    "ne": "northeast",
    "nw": "northwest",
    "se": "southeast",
    "sw": "southwest",
    "1 st": "first",
    "2 nd": "second",
    "3 rd": "third",
    "4 th": "fourth",
    "5 th": "fifth",
    "6 th": "sixth",
    "7 th": "seventh",
    "8 th": "eighth",
    "9 th": "ninth",
    "10 th": "tenth",
}
_ABBREVIATIONS = {word: abbreviation for abbreviation, words in _SPELLINGS.items() for word in words.split()}

_INVISIBLE_OR_DIACRITIC = re.compile(r"[\u00ad\u0300-\u036f\u200b-\u200f\u2060\ufeff]")
_TOKEN = re.compile(r"\d+|[^\d\s]+")
_GERMAN_STREET_SUFFIX = re.compile(r"str(?:asse)?\b")
_NUMBER_PREFIX = re.compile(r"\b(?:no|nr|number) (?=\d)")
_UNIT = re.compile(r"\b(?:apartment|apt|flat|unit|suite|ste|room|rm|wohnung|whg) (\d+(?: [a-z])?|[a-z](?: \d+)?)\b")
# In "Flat B, 9 High St", the 9 is the house number, and the flat is not B9.
_GAP_BEFORE_HOUSE_NUMBER = re.compile(r"(?<=\b[a-z])[\s,]+(?=\d+[a-z]?\W+\w)", re.IGNORECASE)
_SPACE_OUTSIDE_NUMBERS = re.compile(r"(?<!\d) | (?!\d)")


def normalize_mailbox(email: str) -> str:
    """Ignore letter case and a `+tag`, and at Gmail also dots and the alias domain."""
    local_part, _, domain = unicodedata.normalize("NFKC", email).strip().casefold().rpartition("@")
    local_part = local_part.strip('"')
    local_part = local_part.partition("+")[0] or local_part
    with suppress(UnicodeError):  # mail is sent to the IDNA form, which also drops invisible characters
        domain = domain.encode("idna").decode()
    if domain in _GMAIL_DOMAINS:
        return f"{local_part.replace('.', '')}@{_GMAIL_DOMAINS[0]}"
    return f"{local_part}@{domain}"


def normalize_address(address: ShippingAddress) -> str:
    """Ignore `name` and `region`, and `city` if there is a `postal_code`: a parcel arrives whatever they say."""
    country = address.country.upper()
    postal_code = "".join(_split_tokens(address.postal_code))
    if country == "US":
        postal_code = postal_code[:5]  # ZIP+4 is optional
    lines = [
        _abbreviate_words(part)
        for line in (address.line1, address.line2)
        for part in _GAP_BEFORE_HOUSE_NUMBER.split(line)
    ]
    # The unit goes last, so that "Flat 2, 9 High St" equals "9 High St #2".
    units = [unit for line in lines for unit in _UNIT.findall(line)]
    street = " ".join([*(_UNIT.sub("", line) for line in lines), *units])
    return "|".join([country, postal_code or _remove_spaces(_abbreviate_words(address.city)), _remove_spaces(street)])


def _split_tokens(text: str) -> list[str]:
    """Return the runs of letters and of digits, without case, diacritics or punctuation."""
    text = _INVISIBLE_OR_DIACRITIC.sub("", unicodedata.normalize("NFKD", text).casefold())
    # Category M has the vowel signs of Indic scripts and Thai, which `\w` does not match.
    return _TOKEN.findall("".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in text))


def _abbreviate_words(text: str) -> str:
    tokens = (
        str(int(token)) if token.isdecimal() else _ABBREVIATIONS.get(token, token) for token in _split_tokens(text)
    )
    return _NUMBER_PREFIX.sub("", _GERMAN_STREET_SUFFIX.sub("st", " ".join(tokens)))


def _remove_spaces(text: str) -> str:
    """Keep the space between two numbers, because house 1, flat 23 is not house 12, flat 3."""
    return _SPACE_OUTSIDE_NUMBERS.sub("", " ".join(text.split()))
