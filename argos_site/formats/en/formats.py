DATETIME_FORMAT = "Y-m-d H:i:s T"  # to the second, and with the time zone
