"""Imports CSV files in the Argos, Shopify and WooCommerce formats. See docs/reference/catalogue-files.md."""
