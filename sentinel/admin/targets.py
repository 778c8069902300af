from ipaddress import ip_network
from typing import Any

from django import forms
from django.http import HttpRequest

from argos_site.backoffice.confirmation import require_confirmation
from argos_site.core.addresses import parse_target
from argos_site.core.errors import InvalidInputError

# By IP version. A shorter prefix needs confirmation.
MIN_UNCONFIRMED_PREFIX_LENGTHS = {4: 24, 6: 48}


class TargetForm(forms.ModelForm[Any]):
    def clean_target(self) -> str:
        text = self.cleaned_data["target"]
        try:
            target = parse_target(text)
        except InvalidInputError as error:
            raise forms.ValidationError(str(error)) from None
        # The use case parses it again, and would widen an IPv6 address without a prefix length to its /64.
        return target if parse_target(target) == target else f"{target}/128"


def confirm_wide_range(request: HttpRequest, target: str, *, verb: str, consequence: str) -> None:
    network = ip_network(target)
    if network.prefixlen >= MIN_UNCONFIRMED_PREFIX_LENGTHS[network.version]:
        return
    size = f"{network.num_addresses:,} addresses" if network.version == 4 else f"{network.num_addresses >> 64:,} /64s"
    require_confirmation(
        request,
        title=f"{verb} all of {target}?",
        text=f"This range covers {size}, from {network[0]} to {network[-1]}. {consequence}",
        submit_label=f"{verb} the range",
    )
