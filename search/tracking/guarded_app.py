"""MLflow's application behind the token. `mlflow server` finds it by an entry point."""

import os

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gensweep.search.access import REFUSAL, TOKEN_VARIABLE, Gate


def create_app() -> ASGIApp:
    from mlflow.server.fastapi_app import app

    gate = Gate.of(os.environ[TOKEN_VARIABLE])

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await app(scope, receive, send)
            return
        query, headers = scope["query_string"].decode("latin-1"), Headers(scope=scope)
        if not gate.admits(query, headers):
            await PlainTextResponse(REFUSAL, 403)(scope, receive, send)
            return
        cookie = gate.cookie_to_set(query, headers)

        async def send_with_cookie(message: Message) -> None:
            if cookie and message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        await app(scope, receive, send_with_cookie)

    return guarded
