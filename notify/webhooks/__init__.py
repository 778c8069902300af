"""Order webhooks, as Standard Webhooks specifies them."""
