import pycountry

from argos_site.core.errors import InvalidFieldsError

EU = frozenset("AT BE BG CY CZ DE DK EE ES FI FR GR HR HU IE IT LT LU LV MT NL PL PT RO SE SI SK".split())  # noqa: SIM905


def parse_country_code(text: str, *, field_name: str) -> str:
    code = text.strip().upper()
    if code and not (text.strip().isascii() and pycountry.countries.get(alpha_2=code)):  # "ß".upper() is "SS"
        raise InvalidFieldsError({field_name: "expected a two-letter ISO 3166 code, such as DE or GB"})
    return code


def get_region(country: str) -> str:
    return "eu" if country in EU else "world"
