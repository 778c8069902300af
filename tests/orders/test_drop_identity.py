import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argos_site.bus.order_events import ShippingAddress
from orders.checkout.buyers import Buyer
from orders.drops.identity import build_identity
from orders.drops.normalization import normalize_address, normalize_mailbox
from orders.models import Drop

seeded = settings(derandomize=True, max_examples=50, deadline=None, database=None)
local_parts = st.text("abcxyz019", min_size=1, max_size=10)
numbers = st.integers(1, 130)
houses = st.from_regex(r"[1-9][0-9]?[ab]?", fullmatch=True)
flats = st.from_regex(r"[1-9][0-9]?[A-E]?|[A-E][1-9]?", fullmatch=True)
streets = st.sampled_from(["High Street", "N Elm St", "5th Avenue", "Rue de l'Église"])


def normalize_lines(text, **fields):
    """Normalise `text`, in which a slash separates line1 from line2."""
    line1, _, line2 = text.partition("/")
    fields = {"name": "Buyer", "city": "Springfield", "postal_code": "62704", "country": "US"} | fields
    return normalize_address(ShippingAddress(line1=line1, line2=line2, **fields))


@seeded
@given(local_parts, local_parts, st.sampled_from(["gmail.com", "GoogleMail.com"]), st.randoms())
def test_gmail_spellings_are_one_mailbox(local_part, tag, domain, random):
    spelling = "".join(random.choice([char, char.upper()]) + random.choice(["", "."]) for char in local_part)
    assert normalize_mailbox(f"{spelling}+{tag}@{domain}") == f"{local_part}@gmail.com"


@seeded
@given(local_parts, local_parts)
def test_other_domains_keep_dots_and_ignore_tags(local_part, tag):
    assert normalize_mailbox(f"A.{local_part}+{tag}@Example.com") == f"a.{local_part}@example.com"


@seeded
@given(numbers, numbers, st.randoms())
def test_address_ignores_case_spacing_punctuation_and_abbreviations(house, flat, random):
    choices = [[house], ["North", "N"], ["Elm"], ["Street", "St"], ["Apartment", "Apt", "Unit", "#"], [flat]]
    words = [random.choice([str.upper, str.lower])(str(random.choice(choice))) for choice in choices]
    spelling = "".join(word + random.choice([" ", "  ", ", ", ". ", "-", "\u00a0"]) for word in words)
    assert normalize_lines(spelling) == normalize_lines(f"{house} North Elm Street/Apt {flat}")


@seeded
@given(st.sets(st.tuples(numbers, numbers), min_size=2, max_size=10))
def test_different_houses_and_flats_are_different_addresses(pairs):
    assert len({normalize_lines(f"Hauptstraße {house}/{flat}") for house, flat in pairs}) == len(pairs)


@seeded
@given(st.text(max_size=60))
def test_any_text_is_normalised_regardless_of_surrounding_spaces(text):
    assert normalize_lines(f" {text} ") == normalize_lines(text)


@given(st.emails() | st.builds("{}@GMail.com".format, st.text("aB.+", min_size=1)))
def test_mailbox_normalisation_is_idempotent(email):
    assert normalize_mailbox(normalize_mailbox(email)) == normalize_mailbox(email)


@pytest.mark.parametrize(
    ("first", "second"), [("a.b@gma\ufe00il.com", "ab@gmail.com"), ("a@Bücher.example", "a@xn--bcher-kva.example")]
)
def test_domains_with_one_idna_form_are_one_mailbox(first, second):
    assert normalize_mailbox(first) == normalize_mailbox(second)


@given(houses, streets, flats, st.sampled_from(["Flat", "Apt.", "UNIT"]))
def test_position_of_the_flat_is_ignored(house, street, flat, unit_word):
    unit, line = f"{unit_word} {flat}", f"{house} {street}"
    spellings = [f"{unit}, {line}", f"{unit} {line}", f"{unit}/{line}", f"{line}, {unit}", f"{line}/#{flat}"]
    assert len(set(map(normalize_lines, spellings))) == 1


@given(st.sets(flats, min_size=2, max_size=10), houses, streets)
def test_different_flats_in_one_house_are_different_addresses(flat_names, house, street):
    assert len({normalize_lines(f"Flat {flat}, {house} {street}") for flat in flat_names}) == len(flat_names)


@given(st.text(st.characters(max_codepoint=0x24F), max_size=30))
def test_unicode_form_and_letter_case_are_ignored(text):
    spellings = [text, text.lower(), *(unicodedata.normalize(form, text) for form in ("NFD", "NFKC"))]
    assert len(set(map(normalize_lines, spellings))) == 1


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("Flat 2, 9 High Street", "9 High St/#2", True),
        ("Apt 4B/9 High St", "9 High St., Unit 4-b", True),
        ("Apt B9, Rose Court", "Rose Court/Apt B-9", True),
        ("Hauptstraße 5", "Haupt-Str. Nr. 5", True),
        ("350 Fifth Avenue", "350 5th Ave", True),
        ("1 Rue de l'Église", "01 rue de l eglise", True),
        ("9 High St", "9 Hi\u200bgh St", True),
        ("Hauptstr. 1/23", "Hauptstr. 12/3", False),
        ("Flat 1, 2 High St", "Flat 2, 1 High St", False),
        ("9 High St/Apt A", "9 High St/Apt B", False),
        ("9 High St", "9 High St/Apt 1", False),
        ("9 High St", "9 High Rd", False),
        ("5 किला", "5 केला", False),
    ],
)
def test_address_pairs(first, second, is_same):
    assert (normalize_lines(first) == normalize_lines(second)) is is_same


def test_postal_code_takes_precedence_over_city():
    expected = normalize_lines("9 High St")
    assert normalize_lines("9 High St", name="Other", city="Spfld", postal_code="62704-1234") == expected
    assert normalize_lines("9 High St", postal_code="62705") != expected
    assert len({normalize_lines("9 High St", postal_code="", city=city) for city in ("Cork", "CORK", "Sligo")}) == 2


def test_hashes_differ_between_drops():
    arguments = {"buyer": Buyer("a@example.com"), "card_fingerprint": "card", "customer_id": 1}
    first, second = (build_identity(Drop(pk=pk), **arguments).hashes for pk in (1, 2))
    assert len(first | second) == 4
