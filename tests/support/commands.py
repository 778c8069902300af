from io import StringIO

from django.core.management import call_command


def run_command(*arguments):
    """Run a management command in this process, and return its standard output."""
    call_command(*arguments, stdout=(output := StringIO()))
    return output.getvalue()
