"""The wire format: claims in a JWS with the general JSON serialization. No error from here quotes a claim."""

from typing import Annotated, Any

import msgspec
from joserfc import jws
from joserfc.errors import JoseError

from argos_site.bus.events import Event
from argos_site.bus.messages import Message
from argos_site.bus.signed.config import Key, VerifierConfig

LIFETIME_SECONDS = 60
MAX_SIGNATURES = 10

# Old Ruby verifiers check the signature against re-serialized claims, in which these characters are escaped.
_RUBY_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "&<>\u2028\u2029"}


class _Signature(msgspec.Struct):
    signature: str
    protected: str = ""
    header: dict[str, Any] = {}


class _Envelope(msgspec.Struct):
    payload: str
    signatures: Annotated[list[_Signature], msgspec.Meta(max_length=MAX_SIGNATURES)]


class SignedEvent(Event):
    jti: Annotated[str, msgspec.Meta(pattern=r"\S")]
    exp: float
    event: dict[str, Any]
    iat: float = 0
    nbf: float = 0
    iss: str | None = None
    sub: str | None = None
    aud: str | list[str] | None = None

    def get_identity(self, message: Message) -> bytes:
        return self.jti.encode()


def verify_token(body: bytes, verifier_config: VerifierConfig) -> SignedEvent:
    """Verify the signature, issuer, subject and audience, but not the time claims. Raises ValueError."""
    envelope = msgspec.json.decode(body, type=_Envelope)
    signatures = [entry for entry in envelope.signatures if entry.header.get("kid") == verifier_config.application]
    if not signatures:
        raise ValueError(f"token has no signature by {verifier_config.application}")
    try:
        for entry in signatures:  # compact form, so that an unprotected header cannot select the algorithm
            token = f"{entry.protected}.{envelope.payload}.{entry.signature}"
            payload = jws.deserialize_compact(
                token, verifier_config.key, algorithms=[verifier_config.algorithm]
            ).payload
    except (JoseError, TypeError) as error:
        raise ValueError(
            f"token has an invalid {verifier_config.algorithm} signature ({type(error).__name__})"
        ) from None
    claims = SignedEvent.decode(payload)
    for name, expected, actual in [
        ("issuer", verifier_config.issuer, [claims.iss]),
        ("subject", verifier_config.subject, [claims.sub]),
        ("audience", verifier_config.audience, claims.aud if isinstance(claims.aud, list) else [claims.aud]),
    ]:
        if expected and expected not in actual:
            raise ValueError(f"token {name} is not {expected}")
    return claims


def check_time_claims(claims: SignedEvent, verifier_config: VerifierConfig, now: float) -> None:
    if now >= claims.exp + verifier_config.expiration_leeway:
        raise ValueError(f"token expired {now - claims.exp:.0f} s before it arrived")
    if claims.nbf > now + verifier_config.not_before_leeway:
        raise ValueError("token is not valid yet: nbf is in the future")
    if claims.iat > now + verifier_config.issued_at_leeway:
        raise ValueError("token iat is in the future")


def sign_token(event: dict[str, Any], *, issuer: str, key: Key, algorithm: str, jti: str, now: float) -> bytes:
    claims = {"iss": issuer, "jti": jti, "iat": int(now), "exp": int(now) + LIFETIME_SECONDS, "event": event}
    payload = msgspec.json.encode(claims).decode().translate(_RUBY_ESCAPES)  # decimals go as strings
    signer: jws.HeaderDict = {"protected": {"alg": algorithm}, "header": {"kid": issuer}}
    return msgspec.json.encode(jws.serialize_json([signer], payload, key, algorithms=[algorithm]))
