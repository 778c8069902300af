from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold import forms as unfold_forms

from argos_site.backoffice.confirmation import require_confirmation
from argos_site.backoffice.history_admin import AuditEntryAdmin
from argos_site.backoffice.model_admin import AddOnlyAdmin, ArgosAdmin, Outcome
from argos_site.caches.api_keys import create_api_key, revoke_api_keys
from argos_site.models import ApiKey, AuditEntry

ACCESS_FLAGS = ["is_active", "is_staff", "is_superuser"]

admin.site.index_title = "Security dashboard"
admin.site.unregister([User, Group])
admin.site.register(AuditEntry, AuditEntryAdmin)


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin[User], ArgosAdmin):
    form = unfold_forms.UserChangeForm
    add_form = unfold_forms.UserCreationForm
    change_password_form = unfold_forms.AdminPasswordChangeForm

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        if change and any(form.initial[flag] and not getattr(obj, flag) for flag in ACCESS_FLAGS):
            warning = self.get_deletion_warning(request, [obj])
            if warning:
                require_confirmation(
                    request, title=f"Remove the access of {obj}", text=warning, submit_label="Remove access"
                )
        super().save_model(request, obj, form, change)

    def get_deletion_warning(self, request: HttpRequest, records: Any) -> str:
        user_ids = {user.pk for user in records}
        superuser_ids = set(User.objects.filter(**dict.fromkeys(ACCESS_FLAGS, True)).values_list("pk", flat=True))
        if superuser_ids and superuser_ids <= user_ids:
            return (
                "No superuser will remain. To create one, you will have to run `argos createsuperuser` on the server."
            )
        if request.user.pk in user_ids:
            return "This is your own account. Only another user will be able to restore your access."
        return ""

    @transaction.atomic  # so that the password and its history entry are stored together
    def user_change_password(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return super().user_change_password(request, *args, **kwargs)


@admin.register(Group)
class GroupAdmin(auth_admin.GroupAdmin, ArgosAdmin):
    pass


@admin.register(ApiKey)
class ApiKeyAdmin(AddOnlyAdmin):
    add_fields = ["name", "scope"]
    fields = list_display = ["name", "scope", "prefix", "created_at", "revoked_at"]
    list_filter = ["scope"]
    search_fields = ["name", "prefix"]
    actions = ["revoke"]
    change_form_before_template = "argos/api_key_secret.html"

    def get_record_actions(self, key: ApiKey) -> list[str]:
        return [] if key.revoked_at else self.actions

    def save_model(self, request: HttpRequest, obj: ApiKey, form: Any, change: bool) -> None:
        obj.pk, secret = create_api_key(name=obj.name, scope=obj.scope)
        # Not a message, because messages are stored in a cookie. The key's page removes it from the session.
        request.session[f"api_key_secret:{obj.pk}"] = secret
        request.session.save()  # before a duplicate submission is redirected to that page

    def response_add(self, request: HttpRequest, obj: ApiKey, post_url_continue: str | None = None) -> HttpResponse:
        return redirect("admin:argos_site_apikey_change", obj.pk)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if key := context["original"]:
            context["secret"] = request.session.pop(f"api_key_secret:{key.pk}", "")
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.action(description="Revoke", permissions=["run_action"])
    def revoke(self, request: HttpRequest, keys: QuerySet[ApiKey]) -> None:
        require_confirmation(
            request,
            title="Revoke these API keys",
            text="Every request with one of these keys will be refused. A revoked key cannot be restored.",
            submit_label="Revoke",
            records=keys,
        )

        def revoke_key(key: ApiKey) -> Outcome | None:
            return None if revoke_api_keys(key_ids=[key.pk]) else Outcome(f"{key} was already revoked.")

        self.apply_to_each(request, keys, revoke_key)
