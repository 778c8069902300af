"""A test double for Barong or Peatio that publishes signed events."""

import time
import uuid
from functools import cache
from typing import Any

from joserfc.jwk import RSAKey

from argos_site.bus.base import EventBus
from argos_site.bus.messages import Message
from argos_site.bus.signed import config, tokens

_get_test_key = cache(lambda: RSAKey.generate_key(2048))


class SigningPeer:
    def __init__(self, application: str, bus: EventBus) -> None:
        self.application = application
        self._bus = bus
        public_key = config.encode_key(_get_test_key(), private=False)
        self.listener_settings = {f"{application.upper()}_EVENT_API_JWT_PUBLIC_KEY": public_key}

    def build_message(self, name: str, *, age: float = 0, **fields: Any) -> Message:
        """Build the event `name`, such as model.account.created, signed `age` seconds ago."""
        category, _, routing_key = name.partition(".")
        event, jti, now = {**fields, "name": name}, str(uuid.uuid4()), time.time() - age
        body = tokens.sign_token(
            event, issuer=self.application, key=_get_test_key(), algorithm="RS256", jti=jti, now=now
        )
        return Message(
            f"{self.application}.events.{category}", routing_key, body, content_type="application/octet-stream"
        )

    def publish(self, name: str, **fields: Any) -> None:
        self._bus.publish([self.build_message(name, **fields)])
