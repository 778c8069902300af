"""Django's database backends, extended with request deadlines and client-side timeouts."""
