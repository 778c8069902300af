"""Reads the settings from the environment.

A parser raises ValueError with a message that contains no part of a secret. `read_setting` adds the variable's name.
"""
