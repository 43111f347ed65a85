"""The bonus recipients: the only export that links participants to their external ids."""

import math

import polars as pl

from tellwhy.core.database.session import DatabaseSession
from tellwhy.decisions.log import read_table
from tellwhy.studies.analysis.results import load_analysis
from tellwhy.studies.orm import Participant, Study


def list_recipients(db: DatabaseSession, study: Study) -> pl.DataFrame:
    """Return the top `bonus.share` of analysed real participants, rounded up and with ties."""
    bonus, log = study.parsed_design.bonus, load_analysis(db, study, "real").log
    scores = log.group_by("participant").agg(accuracy=(pl.col("final") == pl.col("truth")).mean())
    max_rank = math.ceil(round(bonus.share * scores.height, 9))
    ids = read_table(db, Participant, ["label", "external_id"], Participant.study == study.name)
    return (
        scores.filter(pl.col("accuracy").rank("min", descending=True) <= max_rank)
        .join(ids.drop_nulls(), left_on="participant", right_on="label")
        .sort("accuracy", "participant", descending=[True, False])
        .select("external_id", "participant", "accuracy", amount=pl.lit(float(bonus.amount)))
    )
