"""Stock movements, reservations and sales without payment."""
