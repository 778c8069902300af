"""The signed Event API of Barong and Peatio. See docs/reference/signed-events.md."""
