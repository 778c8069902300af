"""A queue whose messages must be signed."""

import time
from dataclasses import dataclass

from django.conf import settings
from django.core import signing
from msgspec.structs import replace

from argos_site.bus.messages import Message, build_deduplication_key
from argos_site.bus.signed import tokens
from argos_site.bus.signed.config import get_verifier_config
from argos_site.bus.topology import Queue

EXPIRY_CHECKED_HEADER = "argos-admitted"


@dataclass(frozen=True)
class SignedQueue(Queue[tokens.SignedEvent]):
    """Verifies each token. A token expires after a minute and retries take longer, so expiry is checked once.

    A message that passes gets EXPIRY_CHECKED_HEADER, signed with SECRET_KEY for that body and queue. The header
    waives only the time checks, and is valid only as long as the token's `jti` is deduplicated.
    """

    application: str
    category: str

    def decode(self, message: Message) -> tokens.SignedEvent:
        verifier_config, now = get_verifier_config(self.application), time.time()
        claims = tokens.verify_token(message.body, verifier_config)
        names = [f"{self.category}.{binding.pattern}" for binding in self.bindings]
        if claims.event.get("name") not in names:
            raise ValueError(f"token is misrouted: its event name is not {names[0]}")
        if not self._has_expiry_waiver(message):
            tokens.check_time_claims(claims, verifier_config, now)
            if claims.exp + verifier_config.expiration_leeway > now + _get_deduplication_ttl():
                raise ValueError(
                    f"token exp={claims.exp:.0f} is more than ARGOS_DUPLICATE_HOURS={settings.ARGOS_DUPLICATE_HOURS} "
                    "ahead; its jti would leave the deduplication table before it expires"
                )
            message.headers = self._build_waiver_headers(message)
        return claims

    def prepare_replay(self, message: Message) -> Message:
        """Waive the time checks for an operator's replay. The signature is verified again on delivery."""
        return replace(super().prepare_replay(message), headers=self._build_waiver_headers(message))

    def _build_waiver_headers(self, message: Message) -> dict[str, str]:
        return {EXPIRY_CHECKED_HEADER: _get_waiver_signer().sign(self._build_waiver_key(message))}

    def _build_waiver_key(self, message: Message) -> str:
        return build_deduplication_key(self.name, message.body).hex()

    def _has_expiry_waiver(self, message: Message) -> bool:
        try:
            signed_key = _get_waiver_signer().unsign(
                message.get_text_header(EXPIRY_CHECKED_HEADER), max_age=_get_deduplication_ttl()
            )
        except signing.BadSignature:
            return False
        return signed_key == self._build_waiver_key(message)


def _get_waiver_signer() -> signing.TimestampSigner:
    return signing.TimestampSigner(salt=EXPIRY_CHECKED_HEADER)


def _get_deduplication_ttl() -> int:
    return settings.ARGOS_DUPLICATE_HOURS * 3600
