"""The jobs that produce a stored analysis or score a survey."""

from pydantic import BaseModel

from tellwhy.fairness import schemas
from tellwhy.jobs.job_types import JobType


class ModelAnalysisArguments[RequestBody](BaseModel):
    request: RequestBody
    model: str


class TableAnalysisArguments[RequestBody](BaseModel):
    request: RequestBody
    file: str = ""  # the name of the uploaded table, if any


COMPARE_MODELS = JobType("fairness.compare", ModelAnalysisArguments[schemas.ComparisonRequest])
SWEEP_QUANTILES = JobType("fairness.sweep", ModelAnalysisArguments[schemas.SweepRequest])
ANALYSE_PATHS = JobType("fairness.analyse_paths", TableAnalysisArguments[schemas.PathRequest])
SIMULATE_TABLE = JobType(
    "fairness.simulate", TableAnalysisArguments[schemas.TableSimulationRequest]
)
SCORE_SURVEY = JobType("fairness.score_survey", TableAnalysisArguments[schemas.SurveyRequest])
