"""How fast a decision is stored durably and the next stimulus returned, on SQLite.

Sixteen participants take the whole trust protocol, built from synthetic courses, without pausing.
The client's own cost matters at these rates, so there are three: `shared_httpx` is one client for
all, as in the peer's script; `httpx` gives each participant their own, as browsers have; `sockets`
writes the same requests by hand, and so shows what the server can do.
"""

import asyncio
import json
import shlex
import statistics
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any

import httpx

from benchmarks.harness import build_parser, print_result, run_fresh_server
from tellwhy.datasets.synthetic import PROFILE, generate
from tests.support.datasets.tables import import_tables
from tests.support.server import Server
from tests.support.studies.helpers import build_answer, create_open_study, join_study

PARTICIPANTS, ROUNDS = 16, 3
Routes = dict[str, str] | None  # where a token posts, if not to /v1/decisions
Post = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]


@asynccontextmanager
async def connect_with_httpx(
    url: str, tokens: list[str], shared: bool = False, routes: Routes = None
) -> AsyncIterator[Post]:
    create_client = partial(
        httpx.AsyncClient, base_url=url, timeout=60, trust_env=False, verify=False
    )
    clients = (
        dict.fromkeys(tokens, create_client())
        if shared
        else {token: create_client() for token in tokens}
    )

    async def post_json(token: str, body: dict[str, Any]) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {token}"}
        route = (routes or {}).get(token, "/v1/decisions")
        return (await clients[token].post(route, json=body, headers=headers)).json()

    yield post_json
    for client in clients.values():
        await client.aclose()


@asynccontextmanager
async def connect_with_sockets(
    url: str, tokens: list[str], routes: Routes = None
) -> AsyncIterator[Post]:
    address = httpx.URL(url)
    streams = {token: await asyncio.open_connection(address.host, address.port) for token in tokens}

    async def post_json(token: str, body: dict[str, Any]) -> dict[str, Any]:
        (reader, writer), text = streams[token], json.dumps(body)
        route = (routes or {}).get(token, "/v1/decisions")
        writer.write(
            f"POST {route} HTTP/1.1\r\nHost: {address.host}\r\n"
            f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(text)}\r\n\r\n{text}".encode()
        )
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(head.partition(b"content-length:")[2].split()[0])
        return json.loads(await reader.readexactly(length))

    yield post_json
    for _, writer in streams.values():
        writer.close()


async def complete_study(post_json: Post, token: str, step: dict[str, Any]) -> list[float]:
    latencies = []
    while step["kind"] != "done":
        start, number = time.perf_counter(), step["step"]
        step = await post_json(token, build_answer(step))
        latencies.append(time.perf_counter() - start)
        assert step["step"] == number + 1, "the step did not advance"
    return latencies


async def run_round(
    client: AbstractAsyncContextManager[Post], first_steps: dict[str, Any]
) -> tuple[float, list[float]]:
    async with client as post_json:
        start = time.perf_counter()
        sessions = await asyncio.gather(
            *(complete_study(post_json, *first) for first in first_steps.items())
        )
        return time.perf_counter() - start, [
            latency for latencies in sessions for latency in latencies
        ]


def measure_steps(server: Server, study: tuple[str, str], client: Any) -> dict[str, float]:
    seconds, latencies = 0.0, []
    for _ in range(ROUNDS):
        participants = [join_study(server.api, *study) for _ in range(PARTICIPANTS)]
        first_steps = {
            participant.key: participant.get("/v1/stimuli/next") for participant in participants
        }
        elapsed, round_latencies = asyncio.run(
            run_round(client(server.url, list(first_steps)), first_steps)
        )
        seconds, latencies = seconds + elapsed, latencies + round_latencies
    return {
        "steps_per_second": round(len(latencies) / seconds, 1),
        "median_ms": round(1000 * statistics.median(latencies), 1),
        "p99_ms": round(1000 * statistics.quantiles(latencies, n=100)[98], 1),
    }


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--peer", help="a command whose last line is JSON with the same figures")
    peer_command = parser.parse_args().peer

    with run_fresh_server() as server:
        dataset = server.api.create_dataset()
        with server.create_context().begin_transaction() as db:
            import_tables(db, dataset, generate(running=0), PROFILE)
        study = create_open_study(server.api, datasets=[dataset], as_of_day=55)
        clients = {
            "shared_httpx": partial(connect_with_httpx, shared=True),
            "httpx": connect_with_httpx,
            "sockets": connect_with_sockets,
        }
        results = {name: measure_steps(server, study, client) for name, client in clients.items()}
        stored = server.api.get(f"/v1/studies/{study[0]}/decisions", limit=1)["total"]
        assert stored == 36 * PARTICIPANTS * ROUNDS * len(clients), "a decision is missing"

    peer = None
    if peer_command:
        output = subprocess.check_output(shlex.split(peer_command), text=True)
        peer = json.loads(output.splitlines()[-1])
        for metrics in results.values():
            metrics["times_peer"] = round(metrics["steps_per_second"] / peer["steps_per_second"], 1)
            metrics["p99_under_peer_median"] = metrics["p99_ms"] < peer["median_ms"]
    print_result("study_steps", **results, peer=peer)


if __name__ == "__main__":
    main()
