from typing import Any

import msgspec
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.defaultfilters import pluralize
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.http import urlencode

from argos_site.backoffice.confirmation import ConfirmationRequiredError, require_confirmation
from argos_site.backoffice.model_admin import ReadOnlyAdmin
from argos_site.bus.models import DeadLetter
from argos_site.bus.operations import dead_letters
from argos_site.core.errors import ArgosError, InvalidInputError

MAX_BODY_CHARACTERS = 20_000
_ACTIONS = {
    "replay": (dead_letters.replay_dead_letters, "Replayed"),
    "discard": (dead_letters.discard_dead_letters, "Discarded"),
}


def _parse_selection(request: HttpRequest, *, is_all: bool) -> dead_letters.Snapshot | set[str]:
    if not is_all:
        if ids := set(request.POST.getlist("id")):
            return ids
        raise InvalidInputError("No dead letter was selected, so nothing was done.")
    try:
        return msgspec.json.decode(request.POST.get("snapshot", ""), type=dead_letters.Snapshot)
    except msgspec.DecodeError:
        raise InvalidInputError("The form has no valid snapshot, so nothing was done. Try again.") from None


def _confirm_discard(request: HttpRequest, queue_name: str, selection: dead_letters.Snapshot | set[str]) -> None:
    count = len(selection) if isinstance(selection, set) else selection.count
    require_confirmation(
        request,
        title=f"Discard {count} dead letter{pluralize(count)} of {queue_name}",
        text="A discarded message is deleted permanently, and is never handled.",
        submit_label="Discard",
    )


@admin.register(DeadLetter)
class DeadLetterAdmin(ReadOnlyAdmin):
    """Dead letters can be stored on the broker, so these views use no queryset."""

    def get_urls(self) -> list[URLPattern]:
        return [path("", self.admin_site.admin_view(self.dead_letters_view), name="bus_deadletter_changelist")]

    def dead_letters_view(self, request: HttpRequest) -> HttpResponse:
        if not (self.has_run_action_permission if request.method == "POST" else self.has_view_permission)(request):
            raise PermissionDenied
        if request.method == "POST":
            return self._run_action(request)
        context = self.admin_site.each_context(request) | {"title": "Dead letters", "opts": self.opts}
        context["can_run_action"] = self.has_run_action_permission(request)
        try:
            if "id" in request.GET:
                return TemplateResponse(request, "bus/dead_letter.html", context | self._get_detail_context(request))
            context |= self._get_list_context(request)
        except ArgosError as error:
            self.message_user(request, str(error), messages.ERROR)
        return TemplateResponse(request, "bus/dead_letters.html", context)

    def _get_list_context(self, request: HttpRequest) -> dict[str, Any]:
        page = dead_letters.get_first_page(request.GET.get("queue", ""))
        return vars(page) | {"count": page.snapshot.count, "snapshot": msgspec.json.encode(page.snapshot).decode()}

    def _get_detail_context(self, request: HttpRequest) -> dict[str, Any]:
        queue_name = request.GET.get("queue", "")
        for entry in dead_letters.list_dead_letters(queue_name, ids=[request.GET["id"]], limit=dead_letters.PAGE_SIZE):
            return {"queue_name": queue_name, "entry": entry, "text": entry.text[:MAX_BODY_CHARACTERS]}
        raise Http404

    def _run_action(self, request: HttpRequest) -> HttpResponse:
        queue_name = request.POST.get("queue", "")
        action, _, scope = request.POST.get("action", "").partition("-")
        if action in _ACTIONS:
            use_case, result_label = _ACTIONS[action]
            try:
                selection = _parse_selection(request, is_all=bool(scope))
                if action == "discard":
                    _confirm_discard(request, queue_name, selection)
                count = use_case(queue_name, selection)
            except ConfirmationRequiredError as error:
                return self._render_confirmation_page(request, error.context)
            except ArgosError as error:
                self.message_user(request, str(error), messages.ERROR)
            else:
                self.message_user(request, f"{result_label}: {count}.", messages.SUCCESS if count else messages.WARNING)
        return HttpResponseRedirect(f"{reverse('admin:bus_deadletter_changelist')}?{urlencode({'queue': queue_name})}")
