from pathlib import Path

import polars as pl

from tellwhy_api.cli.commands.imports import import_paths

MAPPING = Path(__file__).parents[2] / "docs" / "examples" / "midfield.yaml"


def test_midfield_clusters_and_stories_end_at_the_first_degree(api, real_data):
    directory, dataset = real_data / "midfield", api.create_dataset()
    import_paths(api, dataset, [directory], mapping=MAPPING.read_text())
    first_degrees = (
        pl.read_parquet(directory / "degree.parquet").group_by("mcid").agg(pl.min("term_degree"))
    )
    terms = pl.read_parquet(directory / "term.parquet").join(first_degrees, on="mcid", how="left")
    after = (pl.col("term") > pl.col("term_degree")).fill_null(False)

    clustering = api.get(f"/v1/datasets/{dataset}/clusters")
    assert clustering["students"] == terms.filter(~after)["mcid"].n_unique()
    assert clustering["students"] + clustering["left_out"] == 97_555

    continuing = terms.filter(after.any().over("mcid") & ~after).sort("mcid", "term")
    student_terms = continuing.filter(mcid=continuing["mcid"][0])
    url = f"/v1/datasets/{dataset}/students/{student_terms['mcid'][0]}"
    periods = [node for node in api.get(f"{url}/timeline")["nodes"] if node["period"]]
    assert [(p["period"], p["values"]["gpa"]) for p in periods] == student_terms[
        "term", "gpa_term"
    ].rows()
    assert api.get(f"{url}/story")["text"].endswith(
        f"graduated in term {student_terms['term_degree'][0]}."
    )
