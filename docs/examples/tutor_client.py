"""A complete tutor integration, with the terminal as its interface.

    TELLWHY_URL=http://127.0.0.1:8000 TELLWHY_KEY=... python tutor_client.py TUTOR STUDENT

Type an activity, such as `reset`, to do it. After a hint, type `?why`, `?how`, `?why_now`,
`?instead`, `?none`, or `?` and a question. Type `!4 5` to rate wanting to know why and how.
"""

import os
import sys
import uuid
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import httpx

QUESTIONS = ("why", "how", "why_now", "instead")


class HintClient:
    """A client for one learner. `key` is an integration key, so run this on your server."""

    def __init__(self, url: str, key: str, tutor: str, student: str) -> None:
        self.http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"})
        self.learner_url = f"/v1/tutors/{tutor}/learners/{quote(student, safe='')}"
        self.pending: list[dict[str, str]] = []

    def post_action(self, activity: str) -> dict[str, Any] | None:
        """Report an action, and return the hint to show, if any.

        An action keeps its id and time until it is acknowledged, so an outage loses no action.
        """
        now = datetime.now(UTC).isoformat()
        self.pending.append({"id": uuid.uuid4().hex, "activity": activity, "time": now})
        hint = None
        while self.pending and not hint:
            try:
                response = self.http.post(f"{self.learner_url}/actions", json=self.pending[0])
            except httpx.TransportError:
                break
            if response.is_server_error or response.status_code == 429:
                break
            del self.pending[0]
            hint = response.raise_for_status().json()["hint"]
        return hint

    def ask_question(self, hint: str, question: str) -> str:
        if question in QUESTIONS:
            response = self.http.get(f"/v1/hints/{hint}/explanation", params={"kind": question})
            return response.raise_for_status().json()["text"]
        body = {"kind": "none"} if question == "none" else {"kind": "other", "question": question}
        self.http.post(f"/v1/hints/{hint}/requests", json=body).raise_for_status()
        return "Noted."

    def submit_ratings(self, **ratings: int) -> None:
        self.http.put(f"{self.learner_url}/questionnaire", json=ratings).raise_for_status()


def main(tutor: str, student: str) -> None:
    client = HintClient(os.environ["TELLWHY_URL"], os.environ["TELLWHY_KEY"], tutor, student)
    hint_id = None
    for line in filter(None, map(str.strip, sys.stdin)):
        if line.startswith("?"):
            question = line[1:] or "why"
            print(client.ask_question(hint_id, question) if hint_id else "There is no hint yet.")
        elif line.startswith("!"):
            client.submit_ratings(**dict(zip(QUESTIONS, map(int, line[1:].split()), strict=False)))
        elif hint := client.post_action(line):
            hint_id = hint["id"]
            print(f"Hint: {hint['text']}")
            for element in hint.get("highlight", []):
                print(f"Highlighted: {element}")


if __name__ == "__main__":
    main(*sys.argv[1:])
