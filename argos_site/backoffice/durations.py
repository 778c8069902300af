from django import forms
from unfold.widgets import UnfoldAdminTextInputWidget

from argos_site.core.durations import parse_duration


class DurationField(forms.Field):
    """Accepts the same text as the commands' `--for`, and cleans it to seconds, or to None if it is empty."""

    widget = UnfoldAdminTextInputWidget

    def __init__(self, *, initial: str = "", required: bool = True) -> None:
        help_text = "Such as 90s, 10m, 2h or 7d." + ("" if required else " Empty means permanent.")
        super().__init__(label="For", initial=initial, required=required, help_text=help_text)

    def to_python(self, value: str | None) -> int | None:
        try:
            return parse_duration(value) if value else None
        except ValueError as error:
            raise forms.ValidationError(f"Invalid duration: {error}.") from None
