"""Empties the test database between tests.

Django's `flush` truncates every table and recreates every permission, which takes longer than most tests.
"""

from django.apps import apps
from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction


class DatabaseCleaner:
    def __init__(self):
        """Record the groups that the migrations created."""
        self._initial_rows = {model: list(model.objects.all()) for model in (Group, Group.permissions.through)}

    @transaction.atomic
    def delete_rows(self):
        with connection.cursor() as cursor:
            for model in apps.get_models(include_auto_created=True):
                if model._meta.managed and model not in (ContentType, Permission):
                    cursor.execute(f"DELETE FROM {model._meta.db_table}")
        for model, rows in self._initial_rows.items():
            model.objects.bulk_create(rows)
