from django.http import HttpResponse, StreamingHttpResponse
from ninja import Router

router = Router()


@router.get("/example/cookie")
async def set_cookie(request, response: HttpResponse):
    response.set_cookie("first", "1")
    response.set_cookie("second", "2", httponly=True)


@router.get("/example/stream")
def stream_chunks(request, count: int, size: int = 1, fails: bool = False):
    def iter_chunks():
        yield from (b"x" * size for _ in range(count))
        if fails:
            raise RuntimeError("The export failed")

    return StreamingHttpResponse(iter_chunks())


@router.get("/example/async-stream")
async def stream_chunks_asynchronously(request):
    async def iter_chunks():
        yield b"a"
        yield b"b"

    return StreamingHttpResponse(iter_chunks())


@router.get("/example/error")
def raise_error(request):
    raise RuntimeError("A private detail")
