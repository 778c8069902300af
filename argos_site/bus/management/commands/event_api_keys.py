from typing import Any

from joserfc.jwk import RSAKey

from argos_site.bus.signed.config import PRIVATE_KEY, encode_key
from argos_site.management.base import TableCommand


class Command(TableCommand):
    help = "Print a new key pair for signed events: the private key for Argos, and the public key for receivers."

    def handle(self, *args: Any, **options: Any) -> None:
        key = RSAKey.generate_key(2048)
        self.stdout.write(f"{PRIVATE_KEY}={encode_key(key, private=True)}")
        self.stdout.write(f"ARGOS_EVENT_API_JWT_PUBLIC_KEY={encode_key(key, private=False)}")
