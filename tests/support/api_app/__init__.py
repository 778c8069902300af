"""An extension app whose API calls set cookies, stream and fail."""
