"""The race's side of the server."""

from dataclasses import dataclass
from typing import Any

import httpx
from langchain_core.embeddings import Embeddings
from langchain_openai import ChatOpenAI

from benchmarks.race.ledger import Json, Tally
from langchain_adareason.errors import RunStoppedError


class Server(Embeddings):
    """A running server. It also embeds, so that every entrant finds neighbours with the same model."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        # No time-out: a request may wait behind many others on a slow processor.
        self.http = httpx.Client(timeout=None, trust_env=False)  # noqa: S113
        self.async_http = httpx.AsyncClient(timeout=None, trust_env=False)  # noqa: S113
        self.about: Json = self.post("about")

    def open_lane(self) -> "Lane":
        return Lane(self, f"lanes/{self.post('lanes')}")

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self.post("embed", texts=texts)

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]

    def post(self, path: str, **body: Any) -> Any:
        try:
            response = self.http.post(f"{self.url}/{path}", json=body)
        except httpx.TransportError as error:
            raise RunStoppedError(f"No race server answers at {self.url}: {error}") from error
        if response.is_error:
            raise RunStoppedError(f"The server at {self.url} said: {response.text}")
        return response.json()


@dataclass(frozen=True)
class Lane:
    """An OpenAI-compatible address whose calls are counted apart."""

    server: Server
    path: str

    @property
    def url(self) -> str:
        return f"{self.server.url}/{self.path}"

    def chat_model(self, max_tokens: int) -> ChatOpenAI:
        return ChatOpenAI(
            model=self.server.about["model"],
            base_url=self.url,
            api_key="none",
            temperature=0,
            max_tokens=max_tokens,
            max_retries=0,
            http_client=self.server.http,
            http_async_client=self.server.async_http,
        )

    def tally(self) -> Tally:
        """Peers swallow errors and go on with a weaker result, so a lane with a fault has no tally."""
        tally = Tally(**self.server.post(f"{self.path}/tally"))
        if tally.faults:
            raise RunStoppedError(f"The model failed on {tally.faults} requests. See the server's output.")
        return tally
