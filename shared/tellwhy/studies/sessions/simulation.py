"""Simulated participants, for testing a study and validating its analysis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import NormalDist
from typing import Any

from tellwhy.core.errors import InvalidInputError


@dataclass(frozen=True)
class SimulatedBehaviour:
    """The effects to simulate, by condition. An omitted condition gets the default value."""

    follow: Mapping[str, float] = field(default_factory=dict)  # probability; default 0.7
    trust: Mapping[str, float] = field(default_factory=dict)  # mean trust; default 3
    ease: Mapping[str, float] = field(default_factory=dict)  # mean feature rating; default 3
    accuracy: float = 0.62  # of unaided answers
    repeat_probability: float = 0.8  # of keeping an answer from one level to the next
    participant_sd: float = 0.4  # both standard deviations are on the probit scale
    task_sd: float = 0.3
    careless_rate: float = 0  # the fraction of participants who fail attention checks

    def __post_init__(self) -> None:
        for values, low, high in ((self.follow, 0, 1), (self.trust, 1, 5), (self.ease, 1, 5)):
            for condition, value in values.items():
                if not (isinstance(value, int | float) and low <= value <= high):
                    raise InvalidInputError(
                        f"{condition!r} needs a number from {low} to {high}, not {value!r}."
                    )


class ParticipantSimulator:
    """Answers the steps of one session. `tasks` gives each task's name, condition and truth."""

    def __init__(
        self,
        behaviour: SimulatedBehaviour,
        tasks: Sequence[Mapping[str, Any]],
        checks: Mapping[str, str],
        seed: int,
        slot: int,
    ) -> None:
        self.behaviour, self.tasks, self.checks, self.seed = behaviour, tasks, checks, seed
        self.rng = Random(f"{seed}:{slot}")
        self.random_effect = self.rng.gauss()
        self.is_careless = self.rng.random() < behaviour.careless_rate
        self.final_answers: dict[int, str] = {}

    def answer_step(self, step: Mapping[str, Any]) -> dict[str, Any]:
        """Return the request body that answers `step`."""
        body = {"step": step["step"], "answer": step["options"][0]}
        task = self.tasks[step["task"] - 1] if "task" in step else {}
        match step["kind"]:
            case "unaided":
                is_correct = self.rng.random() < self.behaviour.accuracy
                body["answer"] = self._select_option(step, task["truth"], is_correct)
            case "advised":
                body["answer"] = self._sample_decision(step, task)
                centre = self.behaviour.trust.get(task["condition"], 3)
                body["trust"] = self._sample_rating(centre, 5)
            case "attention" | "verification":
                expected = step.get("result") or self.checks[step["question"]]
                body["answer"] = self._select_option(step, expected, not self.is_careless)
            case "questionnaire" | "rating":
                max_rating = len(step["scale"])
                centre = self.behaviour.ease.get(task.get("condition", ""), (max_rating + 1) / 2)
                body["ratings"] = {
                    item["id"]: self._sample_rating(centre, max_rating) for item in step["items"]
                }
        return body

    def _sample_decision(self, step: Mapping[str, Any], task: Mapping[str, Any]) -> str:
        """Sample with participant and task effects, keeping the marginal probability `follow`."""
        behaviour, is_first = self.behaviour, step["task"] not in self.final_answers
        if is_first or self.rng.random() >= behaviour.repeat_probability:
            difficulty = Random(f"{self.seed}:{task['task']}").gauss()
            offset = behaviour.participant_sd * self.random_effect + behaviour.task_sd * difficulty
            total_sd = math.hypot(1, behaviour.participant_sd, behaviour.task_sd)
            quantile = NormalDist(sigma=total_sd).cdf(self.rng.gauss() - offset)
            follows = quantile < behaviour.follow.get(task["condition"], 0.7)
            self.final_answers[step["task"]] = self._select_option(step, step["advice"], follows)
        return self.final_answers[step["task"]]

    def _select_option(self, step: Mapping[str, Any], answer: str, should_match: bool) -> str:
        alternatives = [option for option in step["options"] if option != answer]
        return answer if should_match else self.rng.choice(alternatives)

    def _sample_rating(self, centre: float, max_rating: int) -> int:
        rating = self.rng.gauss(centre + self.behaviour.participant_sd * self.random_effect, 0.6)
        return min(max(round(rating), 1), max_rating)
