"""Base classes for the apps' model admins."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.contrib.admin import ShowFacets
from django.contrib.admin.utils import unquote
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from unfold.admin import ModelAdmin

from argos_site.backoffice.confirmation import ConfirmationRequiredError
from argos_site.backoffice.forms import ConflictCheckingForm
from argos_site.backoffice.history import RecordHistoryMixin
from argos_site.backoffice.selection import restrict_to_selection, sign_selection
from argos_site.core.errors import ArgosError

MAX_MESSAGES_PER_LEVEL = 3


class Outcome(NamedTuple):
    """What an action did to one record, where "Done" would be untrue or incomplete."""

    text: str
    level: int = messages.WARNING


def get_staff_name(request: HttpRequest) -> str:
    """Return the logged-in user's name, for audit records."""
    return request.user.get_username()


class ArgosAdmin(RecordHistoryMixin, ModelAdmin):
    """Refuses stale forms and selections, and renders a use case's `ArgosError` or a request for confirmation."""

    menu_title = ""  # replaces the model's plural name in the sidebar
    list_per_page = 50
    show_full_result_count = False
    list_filter_submit = True
    show_facets = ShowFacets.NEVER
    change_form_before_template = "argos/form_versions.html"
    list_after_template = "argos/list_selection.html"

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form_class = super().get_form(request, *args, **kwargs)
        attributes = {"use_case_error": getattr(request, "use_case_error", None), "Meta": form_class.Meta}
        checking_class: Any = type(form_class.__name__, (form_class, ConflictCheckingForm), attributes)
        checking_class.base_fields = form_class.base_fields
        return checking_class

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        view = partial(super().changeform_view, request, object_id, *args, **kwargs)
        if request.method != "POST":
            return view()
        try:
            with transaction.atomic():
                if object_id and (record := self.get_object(request, unquote(object_id))):
                    # The lock keeps the row unchanged between the form's version check and its save.
                    self.model._base_manager.select_for_update(no_key=True).filter(pk=record.pk).first()
                return view()
        except ConfirmationRequiredError as error:
            return self._render_confirmation_page(request, error.context)
        except ArgosError as error:
            request.use_case_error = error  # type: ignore[attr-defined]
            return view()  # the form is now invalid, so it is rendered with the error and the user's input

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            response = super().changelist_view(request, *args, **kwargs)
        except ConfirmationRequiredError as error:
            return self._render_confirmation_page(request, error.context)
        except ArgosError as error:
            return self._redirect_with_error(request, error)
        if "cl" in (context := getattr(response, "context_data", None) or {}):
            context["signed_selection"] = lambda: sign_selection(context["cl"].queryset)
        return response

    def response_action(self, request: HttpRequest, queryset: QuerySet[Any], *args: Any, **kwargs: Any) -> Any:
        action = self.get_actions(request).get(request.POST.get("action", ""))
        is_select_all = forms.BooleanField(required=False).clean(request.POST.get("select_across"))
        if action and is_select_all and "_selection" in request.POST:
            is_read_only = list(getattr(action.func, "allowed_permissions", ())) == ["view"]
            queryset = restrict_to_selection(queryset, request.POST["_selection"], is_read_only=is_read_only)
        return super().response_action(request, queryset, *args, **kwargs)

    def get_deletion_warning(self, request: HttpRequest, records: Any) -> str:
        """Return the consequence of deleting `records`, for the page that confirms the deletion."""
        return ""

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        if "post" not in request.POST and (warning := self.get_deletion_warning(request, objs)):
            self.message_user(request, warning, messages.WARNING)
        return super().get_deleted_objects(objs, request)

    def apply_to_each(self, request: HttpRequest, records: Iterable[Any], use_case: Callable[[Any], object]) -> None:
        """Call `use_case` for each record, and report it as done unless it returns an `Outcome`.

        An `ArgosError` for one record does not stop the others.
        """
        success_count, texts_by_level = 0, dict[int, list[str]]()
        for record in records:
            try:
                result = use_case(record)
            except ArgosError as error:
                result = Outcome(str(error), messages.ERROR)
            if isinstance(result, Outcome):
                texts_by_level.setdefault(result.level, []).append(result.text)
            else:
                success_count += 1
        if success_count:
            noun = self.opts.verbose_name if success_count == 1 else self.opts.verbose_name_plural
            self.message_user(request, f"Done for {success_count} {noun}.", messages.SUCCESS)
        elif not texts_by_level:
            self.message_user(request, "Nothing was changed: the action applies to no selected row.", messages.WARNING)
        for level, texts in texts_by_level.items():
            omitted_count = len(texts) - MAX_MESSAGES_PER_LEVEL
            suffix = f" {omitted_count} more {'failed' if level == messages.ERROR else 'are not listed'}."
            text = " ".join(texts[:MAX_MESSAGES_PER_LEVEL]) + (suffix if omitted_count > 0 else "")
            self.message_user(request, text, level)

    def render_confirmation(
        self,
        request: HttpRequest,
        records: Iterable[Any],
        *,
        title: str,
        submit_label: str,
        text: str = "",
        form: forms.Form | None = None,
    ) -> HttpResponse:
        """Render a page that posts the current action again for `records`, with `confirmed` and `form`'s fields."""
        hidden_fields = [("action", request.POST["action"]), *(("_selected_action", str(row.pk)) for row in records)]
        context = {"title": title, "text": text, "form": form, "submit_label": submit_label}
        return self._render_confirmation_page(request, context | {"hidden_fields": hidden_fields})

    def _render_confirmation_page(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        context = self.admin_site.each_context(request) | {"opts": self.opts} | context
        return TemplateResponse(request, "argos/confirmation.html", context)

    def _redirect_with_error(self, request: HttpRequest, error: ArgosError) -> HttpResponse:
        self.message_user(request, str(error), messages.ERROR)
        return HttpResponseRedirect(request.get_full_path())


class ChangeOnlyAdmin(ArgosAdmin):
    """For rows that Argos creates, and that staff can edit but not add or delete."""

    change_form_outer_before_template = "argos/record_actions.html"

    def get_record_actions(self, record: Any) -> list[str]:
        """Return the names of the actions to show as buttons on the page of `record`."""
        return []

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if record := context["original"]:
            permitted_actions = self.get_actions(request)
            context["record_actions"] = {
                name: permitted_actions[name].description
                for name in self.get_record_actions(record)
                if name in permitted_actions
            }
            context["record_list_url"] = reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")
        return super().render_change_form(request, context, *args, **kwargs)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class ReadOnlyAdmin(ChangeOnlyAdmin):
    """For rows that only use cases write. An action's "run_action" permission is the model's change permission."""

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_run_action_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(super().has_change_permission(request))


class AddOnlyAdmin(ReadOnlyAdmin):
    add_fields: list[str]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return self.fields if obj else self.add_fields

    def has_add_permission(self, request: HttpRequest) -> bool:
        return bool(ModelAdmin.has_add_permission(self, request))
