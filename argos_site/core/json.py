"""JSON in which a `Decimal` is an exact number."""

from decimal import Decimal

import msgspec

encode_json = msgspec.json.Encoder(decimal_format="number").encode
decode_exact_json = msgspec.json.Decoder(float_hook=Decimal).decode
