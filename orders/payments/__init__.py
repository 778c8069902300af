"""Cards, and the service that authorises them."""
