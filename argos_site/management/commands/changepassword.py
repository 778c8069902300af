from django.contrib.auth.management.commands import changepassword

from argos_site.management.base import DatabaseCommand


class Command(DatabaseCommand, changepassword.Command):
    help = "Change a user's password, and record that in the history."
