"""Looks up a client's country and network (autonomous system) in the MaxMind DB files of ARGOS_GEOIP_FILES."""

import logging
import shutil
import tempfile
from functools import cache
from ipaddress import ip_network
from itertools import islice
from typing import NamedTuple

import maxminddb
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

logger = logging.getLogger(__name__)

SAMPLE_RECORD_COUNT = 1000


class Origin(NamedTuple):
    """A field is empty if it is unknown."""

    country: str = ""  # ISO 3166-1 alpha-2
    network: str = ""  # the AS number and its organisation, such as "AS64500 Example Hosting"


def find_origin(target: str) -> Origin:
    """Look up an address or a range. For each field, the first file with a value for all of `target` is used."""
    country = network = ""
    for path in settings.ARGOS_GEOIP_FILES:
        origin = _find_origin_in_file(path, target)
        country, network = country or origin.country, network or origin.network
    return Origin(country, network)


@cache
def open_geoip_file(path: str) -> maxminddb.Reader:
    """Open and validate `path`, once per process. Raise ImproperlyConfigured if it is unusable."""
    try:
        # The reader maps a private copy: overwriting a memory-mapped file would kill the process with SIGBUS.
        with tempfile.NamedTemporaryFile() as private_copy:
            reader = maxminddb.open_database(shutil.copyfile(path, private_copy.name))
        if any(any(_parse_record(record)) for _, record in islice(reader, SAMPLE_RECORD_COUNT)):
            return reader
        problem = "has no country.iso_code or autonomous_system_number fields"
    except OSError as error:
        problem = f"cannot be loaded: {error.strerror or error}"
    except maxminddb.InvalidDatabaseError, ValueError:
        problem = "is corrupt, or is not a MaxMind DB file"
    raise ImproperlyConfigured(f"ARGOS_GEOIP_FILES is not valid: {path} {problem}")


def _find_origin_in_file(path: str, target: str) -> Origin:
    reader, subnet = open_geoip_file(path), ip_network(target)
    try:
        record, prefix_length = reader.get_with_prefix_len(subnet.network_address)
    except (maxminddb.InvalidDatabaseError, ValueError) as error:  # a failed lookup must not prevent a ban
        if subnet.version <= reader.metadata().ip_version:  # an IPv4-only file rejects IPv6 addresses
            logger.warning("A lookup in %s failed with %s. Replace the file.", path, type(error).__name__)
        return Origin()
    return _parse_record(record) if prefix_length <= subnet.prefixlen else Origin()


def _parse_record(record: object) -> Origin:
    country = network = ""
    match record:
        case {"country": {"iso_code": str(code)}} if len(code) == 2:
            country = code
    match record:
        case {"autonomous_system_number": int(number), **fields}:
            network = f"AS{number} {fields.get('autonomous_system_organization', '')}".strip()
    return Origin(country, network)
