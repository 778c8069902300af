"""Applies each submission of a staff form once, whichever process receives its duplicates.

Django masks the CSRF token differently in every response, so the token and the other fields identify a submission.
"""

import time
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.html import conditional_escape
from django.utils.safestring import SafeString

from argos_site.models import FormSubmission

TIMEOUT_SECONDS = 20  # how long a duplicate waits for the original's response
POLL_SECONDS = 0.05
RETENTION = timedelta(days=1)
SAVE_BUTTONS = {"_save", "_continue", "_addanother"}  # they differ only in the page that follows

type View = Callable[[HttpRequest], HttpResponse]


def deduplicate_submissions(get_response: View) -> View:
    """Middleware that answers a duplicate submission with the original's redirect and messages."""

    def handle_request(request: HttpRequest) -> HttpResponse:
        if "csrfmiddlewaretoken" not in request.POST or not request.user.is_staff:
            return get_response(request)
        digest, deadline = _compute_digest(request), time.monotonic() + TIMEOUT_SECONDS
        while True:
            submission, is_original = FormSubmission.objects.get_or_create(digest=digest)
            if is_original:
                response = get_response(request)
                _store_response(submission, request, response)
                return response
            if submission.redirect_url or time.monotonic() > deadline:
                return _replay_response(submission, request)
            time.sleep(POLL_SECONDS)

    return handle_request


def delete_old_submissions() -> None:
    FormSubmission.objects.filter(created_at__lt=timezone.now() - RETENTION).delete()


def _compute_digest(request: HttpRequest) -> str:
    fields = sorted(item for item in request.POST.lists() if item[0] not in SAVE_BUTTONS)
    # Keyed, because `fields` can contain a password.
    return salted_hmac(__name__, repr((request.user.pk, request.path, fields)), algorithm="sha256").hexdigest()


def _store_response(submission: FormSubmission, request: HttpRequest, response: HttpResponse) -> None:
    if isinstance(response, HttpResponseRedirect):
        submission.redirect_url, submission.messages = response.url, _peek_messages(request)
        submission.save()
    elif response.status_code < HTTPStatus.INTERNAL_SERVER_ERROR:
        submission.delete()  # a form with errors, a confirmation page or a download, all safe to repeat
    else:
        submission.redirect_url = request.get_full_path()
        submission.messages = [[messages.ERROR, "It ended in a server error. Check whether it took effect."]]
        submission.save()


def _replay_response(submission: FormSubmission, request: HttpRequest) -> HttpResponse:
    """After a double click, the browser discards the original's response, including the cookie with its messages."""
    pending_messages = _peek_messages(request)
    messages.info(request, "This form had already been submitted, so it was not applied again.")
    if not submission.redirect_url:
        messages.warning(request, "The first submission has not finished. Check whether it took effect.")
    for level, html in submission.messages:
        if [level, html] not in pending_messages:
            messages.add_message(request, level, SafeString(html))
    return HttpResponseRedirect(submission.redirect_url or request.get_full_path())


def _peek_messages(request: HttpRequest) -> list[list[int | str]]:
    """Return the level and HTML of each pending message, without consuming it."""
    storage = messages.get_messages(request)
    pending_messages = [[message.level, conditional_escape(message.message)] for message in storage]
    storage.used = False  # type: ignore[union-attr]
    return pending_messages
