import asyncio
import statistics
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select

from tellwhy.access.principal import Principal
from tellwhy.core.database.async_access import AsyncDatabase
from tellwhy.tutoring import simulation
from tellwhy.tutoring.discovery import log_features
from tellwhy.tutoring.hints import action_handler
from tellwhy.tutoring.hints.summaries import MAX_PAUSE_MS, ActionSummary
from tellwhy.tutoring.orm import TutorLearner
from tellwhy.tutoring.schemas import EPOCH, MILLISECOND, LearnerAction
from tests.support.server import make_unique_name
from tests.support.tutoring.applet import (
    CAREFUL,
    HASTY,
    build_actions,
    build_learner_url,
    post_actions,
)

ACTIVITIES = list(simulation.ACTIVITY_DEFAULTS)
WINDOW, GAP, WARM_UP = 7, 2, 3


def assert_live_equals_batch(context, tutor, student, log):
    """Compare the stored and batch summaries. `log` has (time_ms, activity) in arrival order."""
    with context.begin_transaction() as db:
        row = db.scalars(select(TutorLearner).filter_by(tutor=tutor, student=student)).one()
    summary = ActionSummary(row.actions, tallies=row.state["tallies"])
    events = pl.DataFrame(log, schema=["time", "activity"], orient="row").with_columns(
        pl.col("time").cast(pl.Datetime("ms")), student=pl.lit(student), day=0, count=1
    )
    assert row.actions == len(log)
    np.testing.assert_allclose(
        [summary.compute_value(*feature) for feature in log_features.list_features(ACTIVITIES)],
        log_features.summarise_events(events, [student], ACTIVITIES, [1])[0, 0],
        atol=1e-9,
    )


def list_satisfied_rules(report, log):
    """Evaluate the rules from their definitions, independently of the product's code."""
    ordered = sorted(log, key=lambda action: action[0])

    def meets_condition(activity, measure, above, threshold):
        gaps = [b[0] - a[0] for a, b in pairwise(ordered) if a[1] == activity]
        pauses = [gap for gap in gaps if gap <= MAX_PAUSE_MS]
        if measure == "share":
            value = sum(name == activity for _, name in log) / len(log)
        elif len(pauses) < (1 if measure == "pause" else 2):
            return False
        else:
            value = (statistics.mean if measure == "pause" else statistics.stdev)(pauses) / 1000
        return (value > threshold) == above

    return [r for r in report["rules"] if all(meets_condition(**item) for item in r["conditions"])]


def test_any_action_sequence_matches_the_reference_policy(api, server, editable_tutor):
    pacing = {"window": WINDOW, "gap": GAP, "warm_up": WARM_UP}
    api.request("PATCH", f"/v1/tutors/{editable_tutor}", json=pacing)
    report = api.get(f"/v1/tutors/{editable_tutor}")
    context, covered_paths = server.create_context(), set()
    hints = {hint[f"level_{level}"]: hint for hint in report["hints"] for level in (1, 2)}
    activities = st.sampled_from([*ACTIVITIES, "never seen"])

    def sum_weights(rules, group):
        return sum(rule["weight"] for rule in rules if rule["group"] == group)

    class LearnerMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.student, self.clock = make_unique_name("learner"), 0
            self.log, self.sent, self.hint_log, self.ignored = [], [], [], {}

        def post_body(self, body):
            return api.post(f"{build_learner_url(editable_tutor, self.student)}/actions", body)

        def post_and_check(self, time, activity):
            self.log.append((time, activity))
            current = len(self.log)
            body = {"id": current, "activity": activity, "time": str(EPOCH + time * MILLISECOND)}
            self.sent.append((body, decision := self.post_body(body)))

            satisfied = list_satisfied_rules(report, self.log)
            high, low = (
                sum_weights(satisfied, g) / sum_weights(report["rules"], g) for g in ("high", "low")
            )
            assert decision["classification"] == ("low" if low > high else "high")
            weights = {
                hint["hint"]: sum_weights(
                    [r for r in satisfied if r["rule"] in hint["rules"]], "low"
                )
                for hint in report["hints"]
            }
            for number, name, _ in self.hint_log:
                if current == number + WINDOW:
                    self.ignored[number] = weights[name] > 0
            blocked = {
                name
                for number, name, level in self.hint_log
                if current - number < WINDOW or level == 2
            }
            due = {
                name: weight for name, weight in weights.items() if weight and name not in blocked
            }
            min_action = self.hint_log[-1][0] + GAP if self.hint_log else WARM_UP
            assert bool(decision["hint"]) == (low > high and current >= min_action and bool(due))
            if hint := decision["hint"]:
                name = hints[hint["text"]]["hint"]
                assert due[name] == max(due.values())
                earlier = [number for number, other, _ in self.hint_log if other == name]
                assert hint["level"] == (2 if earlier and self.ignored[earlier[-1]] else 1)
                self.hint_log.append((current, name, hint["level"]))
                covered_paths.add((hint["level"], bool(earlier)))

        @rule(pattern=st.sampled_from([HASTY, CAREFUL, CAREFUL * 2]))
        def post_pattern(self, pattern):
            for activity, pause in pattern:
                self.post_and_check(self.clock, activity)
                self.clock += int(1000 * pause)

        @rule(activity=activities, wait=st.sampled_from([0, 1, 2500, MAX_PAUSE_MS + 1]))
        def post_one_action(self, activity, wait):
            self.clock += wait
            self.post_and_check(self.clock, activity)

        @precondition(lambda self: self.log)
        @rule(activity=activities, data=st.data(), earlier=st.sampled_from([0, 300]))
        def post_late_action(self, activity, data, earlier):
            self.post_and_check(data.draw(st.sampled_from(self.log))[0] - earlier, activity)

        @precondition(lambda self: self.sent)
        @rule(data=st.data())
        def resend_action(self, data):
            body, decision = self.sent[data.draw(st.integers(0, len(self.sent) - 1))]
            assert self.post_body(body) == decision

        @precondition(lambda self: self.log)
        @invariant()
        def check_summary(self):
            assert_live_equals_batch(context, editable_tutor, self.student, self.log)

        def teardown(self):
            if self.log:
                stored = api.get_items(
                    f"{build_learner_url(editable_tutor, self.student)}/hints", sort="action"
                )
                assert [(h["action"], h["hint"], h["level"]) for h in stored] == self.hint_log
                judged = {
                    h["action"]: not h["followed"] for h in stored if h["followed"] is not None
                }
                assert judged == self.ignored

    # Random sequences rarely repeat a followed hint, so one fixed sequence does.
    machine = LearnerMachine()
    machine.post_pattern(HASTY + CAREFUL * 2 + HASTY * 6)
    machine.check_summary()
    machine.teardown()
    assert covered_paths == {(1, False), (1, True), (2, True)}, "some path was never taken"

    run_state_machine_as_test(
        LearnerMachine, settings=settings(max_examples=12, stateful_step_count=25)
    )


def test_default_pacing_spaces_hints_and_escalates_once(api, tutor):
    hints = post_actions(api, tutor.name, make_unique_name("learner"), build_actions((HASTY, 130)))
    # Four hints fill the first window and return; only then is the lowest-ranked one given.
    assert list(hints) == [*range(10, 91, 10), 130]
    assert set(hints[10]) == {"id", "level", "text"}
    assert [hint["level"] for hint in hints.values()] == [1, 1, 1, 1, 2, 2, 2, 2, 1, 2]
    assert hints[50]["highlight"]
    assert len({hint["text"] for hint in hints.values()}) == 10


def test_careful_learner_gets_no_hints(api, tutor):
    assert (
        post_actions(api, tutor.name, make_unique_name("learner"), build_actions((CAREFUL, 30)))
        == {}
    )


def test_concurrent_duplicate_actions_are_counted_once(api, server, tutor):
    student, actions = make_unique_name("learner"), build_actions((HASTY, 40))
    context = server.create_context()
    admin = Principal("k", "key", "admin", "admin", None, None, None, None)

    async def handle_locally():
        async_db = AsyncDatabase(context)
        parsed = [LearnerAction(**action) for action in actions[::-1]]
        return [
            await action_handler.handle_action(context, async_db, admin, tutor.name, student, a)
            for a in parsed
        ]

    with ThreadPoolExecutor(4) as pool:
        server_responses = pool.map(
            lambda a: api.post(f"{build_learner_url(tutor.name, student)}/actions", a), actions
        )
        with ThreadPoolExecutor(1) as single_thread:
            local_responses = single_thread.submit(asyncio.run, handle_locally()).result()
    assert list(server_responses) == local_responses[::-1]
    log = [((LearnerAction(**a).time - EPOCH) // MILLISECOND, a["activity"]) for a in actions]
    assert_live_equals_batch(context, tutor.name, student, log)
    hints = [
        hint["action"] for hint in api.get_items(f"{build_learner_url(tutor.name, student)}/hints")
    ]
    assert hints and all(later - earlier >= 10 for later, earlier in pairwise(hints))


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"activity": "stop"}, 409),
        ({"time": "2026-03-02T10:00:00+01:00"}, 200),
        ({"time": "2026-03-02T09:00:00"}, 200),
        ({"time": "0001-01-01T00:00:00+14:00"}, 422),
        ({"time": "soon"}, 422),
        ({"id": ""}, 422),
    ],
)
def test_retry_must_match_the_stored_action(api, tutor, change, status):
    (first,) = build_actions((HASTY, 1))
    url = f"{build_learner_url(tutor.name, make_unique_name('learner'))}/actions"
    api.post(url, first)
    assert api.http.post(url, json=first | change).status_code == status
