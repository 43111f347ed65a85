"""Dependencies that the study routers and pages share."""

from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, Path, Query
from pydantic import Field

from tellwhy.decisions.schemas import MAX_TEXT_LENGTH
from tellwhy.studies import queries
from tellwhy.studies.analysis.schemas import AnalysisSample, Cohort
from tellwhy.studies.orm import Stimulus, Study
from tellwhy_api.web.dependencies import DatabaseSession, Researcher
from tellwhy_api.web.pagination import Listing, Page

if TYPE_CHECKING:
    from tellwhy.studies.analysis.results import StudyAnalysis
else:
    StudyAnalysis = Any  # its module imports numeric libraries


def _get_study(study: str, caller: Researcher, db: DatabaseSession) -> Study:
    return queries.get_study(db, study, caller)


ReadableStudy = Annotated[Study, Depends(_get_study)]


def _get_stimulus(
    study: ReadableStudy, id: Annotated[int, Path(ge=0, lt=2**63)], db: DatabaseSession
) -> Stimulus:
    return queries.get_stimulus(db, study.name, id)


def _load_analysis(
    study: ReadableStudy,
    db: DatabaseSession,
    cohort: Annotated[
        Cohort | None, Query(description="Default: the first non-empty of real, pilot, simulated")
    ] = None,
    exclusions: Annotated[bool, Query(description="Apply the design's exclusion rules")] = True,
) -> StudyAnalysis:
    from tellwhy.studies.analysis.results import load_analysis

    return load_analysis(db, study, cohort, apply_rules=exclusions)


ReadableStimulus = Annotated[Stimulus, Depends(_get_stimulus)]
LoadedAnalysis = Annotated[StudyAnalysis, Depends(_load_analysis, scope="function")]
ReferenceCondition = Annotated[
    str | None, Query(max_length=MAX_TEXT_LENGTH, description="The tests' reference condition")
]


class AnalysisPage[Item](Page[Item]):
    sample: AnalysisSample = Field(description="The analysed and excluded participants")


def paginate_results(analysis: StudyAnalysis, listing: Listing, rows: Any) -> Any:
    if listing.format == "json":
        return listing.paginate_frame(rows) | {"sample": analysis.sample}
    return listing.paginate_frame(analysis.add_cohort_column(rows))
