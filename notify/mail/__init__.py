"""E-mail to customers."""
