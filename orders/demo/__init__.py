"""The sample catalogue and traffic of `argos demo`. Both use only the HTTP API."""
