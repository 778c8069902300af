"""The largest values that the database's numeric columns hold."""

MAX_INTEGER = 2**31 - 1
MAX_ID = 2**63 - 1
PRICE_INTEGER_DIGITS = 10
PRICE_LIMIT = 10**PRICE_INTEGER_DIGITS  # exclusive
