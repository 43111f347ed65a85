"""Composition of clauses into sentences, and of sentences into a story."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from tellwhy.advising.schemas import Story, StoryPart, StorySentence
from tellwhy.text.formatting import format_list


class Clause:
    """A `text` and the fact that it states: `fields`, with the fact's type under `fact`."""

    def __init__(self, text: str, fact: str, **fields: Any) -> None:
        self.text, self.fact = text, {"fact": fact, **fields}


def build_sentence(part: StoryPart, *clauses: Clause, opening: str = "") -> StorySentence:
    """Join `clauses` into one sentence, without repeating a prefix that they all share."""
    texts = [clause.text for clause in clauses]
    for prefix in ("had ", "they "):
        if all(text.startswith(prefix) for text in texts):
            texts[1:] = [text.removeprefix(prefix) for text in texts[1:]]
    # Clauses that are long or contain a conjunction need a comma before "and".
    needs_comma = len(texts) > 1 and any(re.search(", | and | or above|.{71}", t) for t in texts)
    body = ", ".join([*texts[:-1], f"and {texts[-1]}"]) if needs_comma else format_list(texts)
    text = f"{opening} {body}".strip().removesuffix(".")
    text = f"{text[0].upper()}{text[1:]}."
    return StorySentence(text=text, part=part, facts=[clause.fact for clause in clauses])


def build_story(
    paragraphs: Iterable[Sequence[StorySentence]], features: Sequence[str], course: str | None
) -> Story:
    non_empty = [paragraph for paragraph in paragraphs if paragraph]
    texts = [" ".join(sentence.text for sentence in paragraph) for paragraph in non_empty]
    return Story(
        text=" ".join(texts),
        paragraphs=texts,
        sentences=[sentence for paragraph in non_empty for sentence in paragraph],
        features=list(features),
        course=course,
    )


def quote_name(name: str) -> str:
    """Quote `name` if it contains a comma, which would be read as the sentence's own."""
    return f"“{name}”" if "," in name else name


def get_direction(before: float, after: float) -> str:
    return "rose" if after > before else "fell"
