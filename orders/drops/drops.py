"""Creating, editing and reading drops. Every transaction locks products before it locks their drops."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from argos_site.audit import get_values, record_action
from argos_site.core.errors import ArgosError, ConflictError, InvalidFieldsError
from argos_site.db.batching import Batcher
from argos_site.db.by_ids import RowLock, select_instances
from orders.drops.errors import DropNotFoundError
from orders.models import Drop, Product
from orders.stock.ledger import lock_products


@dataclass
class DropView:
    drop: Drop
    product_ids: list[int]  # without drafts


@transaction.atomic
def save_drop(
    *,
    drop_id: int | None = None,
    name: str,
    product_ids: Collection[int],
    opens_at: datetime,
    closes_at: datetime | None = None,
    limit_per_buyer: int,
    mode: str,
    keyed_carts_only: bool = False,
    performed_by: str,
) -> Drop:
    """Create a drop, or replace the settings of `drop_id`. A product that is no longer listed goes on ordinary sale."""
    previous_ids = Product.objects.filter(drop_id=drop_id).values_list("pk", flat=True) if drop_id else ()
    products = lock_products([*product_ids, *previous_ids])
    if missing_ids := sorted(set(product_ids) - products.keys()):
        raise InvalidFieldsError({"product_ids": f"there is no product {missing_ids[0]}"})
    drops = lock_drops({drop_id, *(product.drop_id for product in products.values())})
    values = {
        "name": name,
        "opens_at": opens_at,
        "closes_at": closes_at,
        "limit_per_buyer": limit_per_buyer,
        "mode": mode,
        "keyed_carts_only": keyed_carts_only,
    }
    if drop_id is None:
        drop = Drop(created_by=performed_by)
    elif drop_id in drops:
        drop = drops[drop_id]
        changed_fields = {field for field, value in values.items() if getattr(drop, field) != value}
        _check_editable(drop, changed_fields | ({"product_ids"} if set(product_ids) != set(previous_ids) else set()))
    else:
        raise DropNotFoundError(drop_id)
    old_values = get_values(drop, values) | {"product_ids": sorted(previous_ids)} if drop_id else {}
    vars(drop).update(values)
    _check_times(drop)
    if drop.mode == Drop.Mode.DRAW and not settings.STRIPE_SECRET_KEY:
        raise InvalidFieldsError({"mode": "a draw saves cards with Stripe, so it requires STRIPE_SECRET_KEY"})
    if drop.mode == Drop.Mode.DRAW and drop.state != Drop.State.CLOSED:
        _check_tracked(products[product_id] for product_id in product_ids)
    for product in products.values():
        if (other := drops.get(product.drop_id or 0)) and other is not drop and other.state != Drop.State.CLOSED:
            raise ConflictError(f"Product {product.pk} is in drop {other.pk}, which is {other.state}.")
    drop.save()
    drop.products.exclude(pk__in_integers=product_ids).update(drop=None)
    Product.objects.filter(pk__in_integers=product_ids).update(drop=drop)
    new_values = values | {"product_ids": sorted(product_ids)}
    record_action("Changed" if drop_id else "Created", drop, old=old_values, new=new_values)
    return drop


async def read_drop(*, drop_id: int) -> DropView:
    """Concurrent readers share two queries, because storefronts poll this until the drop opens."""
    return await _drop_reader.submit(drop_id)


def get_drops(drop_ids: Iterable[int | None], lock: RowLock = RowLock.NONE) -> dict[int, Drop]:
    return {drop.pk: drop for drop in select_instances(Drop, "id", set(filter(None, drop_ids)), lock)}


def lock_drops(drop_ids: Iterable[int | None]) -> dict[int, Drop]:
    """A drop's lock serialises its purchases across processes. The products' locks do not: a buyer can mix them."""
    return get_drops(drop_ids, RowLock.WAIT)


def _check_times(drop: Drop) -> None:
    if drop.closes_at is None:
        if drop.mode == Drop.Mode.DRAW:
            raise InvalidFieldsError({"closes_at": "a draw requires it"})
    elif drop.closes_at <= drop.opens_at:
        raise InvalidFieldsError({"closes_at": "it must be after opens_at"})
    elif drop.pk is None and drop.closes_at <= timezone.now():
        raise InvalidFieldsError({"closes_at": "it must be in the future"})


def _check_tracked(products: Iterable[Product]) -> None:
    for product in products:
        if not product.tracks_stock:
            raise InvalidFieldsError(
                {"product_ids": f"a draw requires tracked stock, and product {product.pk} is untracked"}
            )


def _check_editable(drop: Drop, changed_fields: set[str]) -> None:
    """Purchases and entries were accepted under the stored settings, so some cannot change after the drop opens."""
    state, fixed_fields = drop.state, set()
    if state != Drop.State.SCHEDULED:
        fixed_fields |= {"mode", "keyed_carts_only", "opens_at"}
    if drop.mode == Drop.Mode.DRAW and state in (Drop.State.DRAWING, Drop.State.CLOSED):
        fixed_fields |= {"closes_at", "limit_per_buyer"}
    if state == Drop.State.DRAWING:
        fixed_fields.add("product_ids")
    if refused_fields := sorted(changed_fields & fixed_fields):
        raise InvalidFieldsError(dict.fromkeys(refused_fields, f"it cannot change while the drop is {state}"))


def _read_drops(drop_ids: list[int]) -> list[DropView | ArgosError]:
    views = {pk: DropView(drop, []) for pk, drop in get_drops(drop_ids).items()}
    products = Product.objects.filter(drop_id__in_integers=views, is_draft=False).order_by("pk")
    for drop_id, product_id in products.values_list("drop_id", "pk"):
        views[drop_id].product_ids.append(product_id)
    return [views.get(drop_id) or DropNotFoundError(drop_id) for drop_id in drop_ids]


_drop_reader = Batcher[int, DropView](_read_drops)
