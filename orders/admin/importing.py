"""The import page: upload, preview, then confirm."""

from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from unfold.widgets import UnfoldAdminFileFieldWidget

from argos_site.backoffice.model_admin import ArgosAdmin, get_staff_name
from argos_site.core.errors import ArgosError, NotFoundError
from orders.catalogue.importing.apply import PlanChangedError, import_catalogue
from orders.catalogue.importing.parser import ParsedCatalogue, parse_catalogue
from orders.catalogue.importing.plan import ImportPlan, plan_import
from orders.catalogue.importing.preview import DEFAULT_ROW_LIMIT, build_preview, compute_plan_digest
from orders.models import CatalogueUpload

MAX_SKIPPED_ROWS = 200


def _get_time_zone_choices() -> list[tuple[str, str]]:
    names = ["UTC", *sorted(name for name in available_timezones() if "/" in name)]
    return [("", f"Default ({settings.ARGOS_EVENT_TIME_ZONE})"), *((name, name) for name in names)]


class ImportForm(forms.Form):
    file = forms.FileField(required=False, widget=UnfoldAdminFileFieldWidget)
    upload = forms.IntegerField(required=False)  # the ID of the previewed CatalogueUpload; replaces all other fields
    encoding = forms.ChoiceField(
        choices=[("utf-8", "UTF-8"), ("cp1252", "Windows (Western)"), ("utf-16", "UTF-16")], required=False
    )
    time_zone = forms.ChoiceField(choices=_get_time_zone_choices, required=False)
    set_stock = forms.BooleanField(required=False)
    include_drafts = forms.BooleanField(required=False)


def render_import_page(model_admin: ArgosAdmin, request: HttpRequest) -> HttpResponse:
    form = ImportForm(request.POST, request.FILES) if request.method == "POST" else ImportForm()
    context = model_admin.admin_site.each_context(request) | {"title": "Import products", "opts": model_admin.opts}
    try:
        if form.is_valid():
            upload = _get_upload(**form.cleaned_data)
            if upload.pk:
                messages.success(request, _import_upload(upload, performed_by=get_staff_name(request)).summary)
                return redirect("admin:orders_product_changelist")
            context |= _store_preview(upload, plan_import(_parse_upload(upload), **_get_plan_options(upload)))
    except PlanChangedError as error:
        messages.warning(request, str(error))
        context |= _store_preview(_copy_upload(upload), error.plan)
    except ArgosError as error:
        messages.error(request, str(error))
    return TemplateResponse(request, "orders/import.html", context | {"form": form})


def _get_upload(*, file: Any, upload: int | None, **options: Any) -> CatalogueUpload:
    """Return an unsaved upload for a new `file`, or else the previewed one."""
    if file:
        return CatalogueUpload(filename=file.name, content=file.read(), options=options)
    if stored_upload := CatalogueUpload.objects.filter(pk=upload or 0).first():
        return stored_upload
    raise NotFoundError("Choose a file. A preview is kept for a day, and can be imported once.")


def _copy_upload(upload: CatalogueUpload) -> CatalogueUpload:
    """Give a new preview a new ID, so that resubmitting the outdated page cannot confirm it."""
    return CatalogueUpload(filename=upload.filename, content=upload.content, options=upload.options)


def _parse_upload(upload: CatalogueUpload) -> ParsedCatalogue:
    encoding, time_zone = upload.options.get("encoding") or "utf-8", upload.options.get("time_zone")
    return parse_catalogue(bytes(upload.content), encoding, time_zone=ZoneInfo(time_zone) if time_zone else None)


def _get_plan_options(upload: CatalogueUpload) -> dict[str, Any]:
    return {name: upload.options.get(name, False) for name in ("set_stock", "include_drafts")}


def _store_preview(upload: CatalogueUpload, plan: ImportPlan) -> dict[str, Any]:
    """Save `upload` with the digest of `plan`, and return the template's context."""
    upload.plan_digest = compute_plan_digest(plan)
    upload.save()
    preview = build_preview(plan, row_limit=DEFAULT_ROW_LIMIT, skipped_row_limit=MAX_SKIPPED_ROWS)
    return {"upload": upload, "preview": preview, "skipped_headers": ["Row", "Reason"]}


def _import_upload(upload: CatalogueUpload, *, performed_by: str) -> ImportPlan:
    plan = import_catalogue(
        _parse_upload(upload),
        expected_digest=upload.plan_digest,
        performed_by=performed_by,
        **_get_plan_options(upload),
    )
    upload.delete()
    return plan
