from django.db.backends.sqlite3 import base

from argos_site.db.backends.base import DeadlineDatabaseWrapper


class DatabaseWrapper(DeadlineDatabaseWrapper, base.DatabaseWrapper):
    pass
