"""SELECTs of the advisors' actions within a scope, newest first."""

from typing import TYPE_CHECKING, Any

from sqlalchemy import Integer, Select, case, cast, select

from tellwhy.advising.orm import SIMULATED_CONDITION, Contact, Judgement
from tellwhy.decisions.orm import Decision

if TYPE_CHECKING:
    from tellwhy.advising.scope import AdvisingScope


def select_actions(scope: AdvisingScope, table: type[Judgement | Contact]) -> Select[Any]:
    return select(table).where(scope.build_filter(table)).order_by(table.id.desc())


def select_decisions(*conditions: Any) -> Select[*tuple[Any, ...]]:
    """Select the columns of `FieldDecision` for the decisions that meet `conditions`."""
    query = select(
        Decision.id,
        cast(Decision.task, Integer).label("prediction"),
        Decision.participant.label("advisor"),
        *(Decision.student, Decision.course, Decision.model),
        case((Decision.final == Decision.advice, "agree"), else_="overrule").label("decision"),
        Decision.initial,
        Decision.initial.is_not(None).label("unaided"),
        *(Decision.advice, Decision.final, Decision.action, Decision.note),
        (Decision.condition == SIMULATED_CONDITION).label("simulated"),
        Decision.decided_at,
    )
    return query.where(*conditions).order_by(Decision.id.desc())
