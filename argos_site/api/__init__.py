"""What every app's HTTP calls share: errors, keys, paging and JSON."""
