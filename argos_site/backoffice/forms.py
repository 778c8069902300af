"""Validation that `ArgosAdmin` adds to every add and change form."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.crypto import salted_hmac
from django.utils.text import capfirst

from argos_site.core.errors import ArgosError, InvalidFieldsError


def add_use_case_error(form: forms.BaseForm, error: ArgosError) -> None:
    if isinstance(error, InvalidFieldsError) and error.fields <= form.fields.keys():
        for field_name, message in error.messages.items():
            form.add_error(field_name, f"{capfirst(message).removesuffix('.')}.")
    else:
        form.add_error(None, str(error))


class ConflictCheckingForm(forms.ModelForm[Any]):
    """Is invalid if a stored value has changed since the form was rendered, or if its use case raised an error."""

    data: QueryDict
    use_case_error: ArgosError | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            # Otherwise the Back button fills a newly rendered form with the input that was already saved.
            field.widget.attrs.setdefault("autocomplete", "off")

    def get_versions(self) -> dict[str, str]:
        """Return a digest of each field's stored value. The page submits them as `_version`."""
        names = [] if self.instance._state.adding else [name for name in self.fields if name in self.initial]
        names = [name for name in names if not self.fields[name].disabled]  # such as a password hash
        return {
            name: f"{name}:{salted_hmac(__name__, self._format_stored_value(name), algorithm='sha256').hexdigest()}"
            for name in names
        }

    def full_clean(self) -> None:
        super().full_clean()
        if self.use_case_error:
            add_use_case_error(self, self.use_case_error)
        if self.is_bound and (submitted_versions := self.data.getlist("_version")):
            changes = [
                f"{self[name].label} is now {self._format_stored_value(name) or 'empty'}."
                for name, version in self.get_versions().items()
                if version not in submitted_versions
            ]
            if changes:
                self.add_error(
                    None,
                    f"Nothing was saved, because this record has changed since you opened it. {' '.join(changes)} "
                    "Saving again stores the values below.",
                )

    def _format_stored_value(self, name: str) -> str:
        value = self.initial[name]
        if isinstance(value, list):
            return ", ".join(sorted(map(str, value)))
        return "" if value is None else str(value)
