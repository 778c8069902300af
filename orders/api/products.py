from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints, WithJsonSchema

from argos_site.api.auth import ANONYMOUS, AsyncKeyAuth, get_caller_name
from argos_site.api.fields import NO_NUL, Money, PathId, Quantity
from argos_site.api.pagination import Page, PageQuery, get_page
from argos_site.api.requests import get_client_address
from argos_site.core.limits import MAX_INTEGER, PRICE_LIMIT
from argos_site.models import ApiKey
from argos_site.runtime.threads import run_in_thread
from orders.catalogue import products
from orders.errors import ProductNotFoundError
from orders.models import Product
from orders.models.products import MAX_NAME_LENGTH
from orders.stock import sales

router = Router(tags=["products"], by_alias=True, exclude_none=True)

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH), NO_NUL]
Price = Annotated[
    Decimal,
    Field(gt=0, lt=PRICE_LIMIT, decimal_places=2),
    WithJsonSchema({"type": "number", "minimum": 0.01, "exclusiveMaximum": PRICE_LIMIT, "multipleOf": 0.01}),
]
Stock = Annotated[int, Field(strict=True, ge=0, le=MAX_INTEGER)]


class ProductOut(BaseModel):
    model_config = ConfigDict(from_attributes=True, validate_by_name=True, validate_by_alias=False)

    id: int = Field(alias="productID")
    name: str = Field(alias="productName")
    price: Money = Field(alias="productPrice")
    stock: int = Field(alias="productStock")
    sku: str = Field(description="Read-only here. An import or the admin sets it.")
    max_per_order: int | None = Field(None, alias="maxPerOrder", description="Present only where there is a limit.")
    drop_id: int | None = Field(None, alias="dropID", description="Present only where the product is in a drop.")
    is_draft: bool = Field(False, alias="isDraft", exclude_if=lambda is_draft: not is_draft)
    tracks_stock: bool = Field(
        True, alias="tracksStock", exclude_if=bool, description="Present only where it is false: stock is unlimited."
    )


class ProductUpdate(BaseModel):
    name: Name = Field(alias="productName")
    price: Price = Field(alias="productPrice")
    stock: Stock | None = Field(None, alias="productStock")
    max_per_order: Quantity | None = Field(None, alias="maxPerOrder")
    is_draft: StrictBool | None = Field(None, alias="isDraft", description="Only an admin key can read a draft.")
    tracks_stock: StrictBool | None = Field(None, alias="tracksStock", description="False writes off any stock.")


class NewProduct(ProductUpdate):
    stock: Stock = Field(alias="productStock", description="It must be 0 if `tracksStock` is false.")
    tracks_stock: StrictBool = Field(True, alias="tracksStock", description="If false, the product never sells out.")
    is_draft: StrictBool = Field(False, alias="isDraft", description="Only an admin key can read a draft.")


class SaleIn(BaseModel):
    quantity: Quantity


class SellAuth(AsyncKeyAuth):
    async def __call__(self, request: HttpRequest) -> ApiKey | str:
        if settings.ARGOS_OPEN_SELL and "HTTP_AUTHORIZATION" not in request.META:
            return ANONYMOUS
        return await super().__call__(request)


admin_key = AsyncKeyAuth()


def _describe_header(name: str, description: str) -> dict[str, Any]:
    """Documents a header that the view reads itself: ninja's `Header` would copy all of them first."""
    return {"parameters": [{"in": "header", "name": name, "description": description, "schema": {"type": "string"}}]}


@router.get("/orders/products", response=Page[ProductOut])
async def list_products(request: HttpRequest, query: Query[PageQuery]) -> dict[str, object]:
    visible = (
        Product.objects.all() if await admin_key.is_authorized(request) else Product.objects.filter(is_draft=False)
    )
    items, count = await run_in_thread(partial(get_page, visible.order_by("pk"), query))
    return {"items": items, "count": count}


@router.post("/orders/products", auth=admin_key, response=ProductOut)
async def create_product(request: HttpRequest, body: NewProduct, response: HttpResponse) -> Product:
    product = await run_in_thread(
        partial(products.create_product, **body.model_dump(), performed_by=get_caller_name(request))
    )
    response["ETag"] = product.etag
    return product


@router.get("/orders/products/{product_id}", response=ProductOut)
async def read_product(request: HttpRequest, product_id: PathId, response: HttpResponse) -> ProductOut:
    product = await products.read_product(product_id=product_id)
    if product.is_draft and not await admin_key.is_authorized(request):
        raise ProductNotFoundError(product_id)
    response["ETag"] = product.etag
    return ProductOut.model_validate(product)  # faster than ninja's conversion


@router.put(
    "/orders/products/{product_id}",
    auth=admin_key,
    response=ProductOut,
    openapi_extra=_describe_header("If-Match", "The ETag you read. After an edit or a sale it no longer matches: 409."),
)
async def update_product(
    request: HttpRequest, product_id: PathId, body: ProductUpdate, response: HttpResponse
) -> Product:
    """Leave out `productStock`, `maxPerOrder`, `isDraft` or `tracksStock` to keep it as it is.

    A `productPrice` that differs from the current price becomes the regular price, and ends an active sale.

    Raising the stock to a level that it had before a sale needs `If-Match`, so that a stale body restores no sold unit.
    """
    update = partial(
        products.update_product,
        product_id=product_id,
        name=body.name,
        price=body.price,
        max_per_order=body.max_per_order if "max_per_order" in body.model_fields_set else products.UNCHANGED,
        is_draft=body.is_draft,
        tracks_stock=body.tracks_stock,
        set_stock=body.stock,
        if_match=request.headers.get("If-Match"),
        performed_by=get_caller_name(request),
    )
    product = await run_in_thread(update)
    response["ETag"] = product.etag
    return product


@router.delete("/orders/products/{product_id}", auth=admin_key, response={204: None})
async def delete_product(request: HttpRequest, product_id: PathId) -> None:
    await run_in_thread(partial(products.delete_product, product_id=product_id, performed_by=get_caller_name(request)))


@router.post(
    "/orders/products/{product_id}/sell",
    auth=SellAuth(ApiKey.Scope.SELL),
    response={202: None},
    openapi_extra=_describe_header("Idempotency-Key", "A repeat with the same one answers 202 and sells nothing."),
)
async def sell_product(request: HttpRequest, product_id: PathId, body: SaleIn) -> None:
    """Takes stock without payment."""
    await sales.sell_product(
        product_id=product_id,
        quantity=body.quantity,
        address=get_client_address(request.META),
        performed_by=get_caller_name(request),
        idempotency_key=request.META.get("HTTP_IDEMPOTENCY_KEY", ""),
    )
