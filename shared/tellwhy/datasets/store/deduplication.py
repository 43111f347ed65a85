"""Deduplicates events that two sources both contain."""

from collections.abc import Sequence

import polars as pl

# The activity of an event that totals one student's page views in the hour that starts at `time`.
HOURLY_TOTAL_ACTIVITY = "canvas_page_views"
_HAS_TIME = pl.col("time").is_not_null()


def subtract_events(
    new: pl.DataFrame,
    old: pl.DataFrame,
    key_columns: Sequence[pl.Expr],
    time_columns: Sequence[pl.Expr],
) -> pl.DataFrame:
    """Return the multiset difference of `new` and `old`, matching events on `key_columns`.

    Two events with a `time` must also match on `time_columns`. If either has only a `day`, they
    must match on `resource`.
    """
    exact_key = [*key_columns, _HAS_TIME, *time_columns, pl.when(~_HAS_TIME).then("resource")]
    remaining = _subtract_counts(new, old, exact_key)
    if len({*remaining["time"].is_null().unique(), *old["time"].is_null().unique()}) == 1:
        return remaining
    unmatched_old = _subtract_counts(old, new, exact_key).with_columns(_timed=~_HAS_TIME)
    mixed_key = [*key_columns, pl.col("resource"), pl.col("_timed")]
    return _subtract_counts(
        remaining.with_columns(_timed=_HAS_TIME), unmatched_old, mixed_key
    ).drop("_timed")


def drop_exported_events(live: pl.DataFrame, exported: pl.DataFrame) -> pl.DataFrame:
    """Return the `live` events that are not in `exported`. Both must have `day` filled in."""
    time = pl.col("time")
    if (exported["activity"] == HOURLY_TOTAL_ACTIVITY).any():
        # An hourly total includes the live events of that hour, whatever their activity.
        key, hour = [pl.col("student"), pl.col("day")], time.dt.truncate("1h")
        return subtract_events(live.sort("time"), exported, key, [hour])
    # A Moodle export may have minute resolution, while the live feed has seconds.
    comparable_time = time if exported["time"].dt.second().max() else time.dt.truncate("1m")
    return subtract_events(
        live, exported, [pl.col("student"), pl.col("activity"), pl.col("day")], [comparable_time]
    )


def _subtract_counts(
    new: pl.DataFrame, old: pl.DataFrame, key_columns: Sequence[pl.Expr]
) -> pl.DataFrame:
    """Subtract the `count` of `old` from the matching rows of `new`.

    Identical rows are separate clicks, and a daily total that has grown adds only the difference.
    """
    # Grouping by one 64-bit hash is several times as fast as grouping by its columns.
    key = pl.struct(part.alias(str(index)) for index, part in enumerate(key_columns)).hash()
    count, stored = pl.col("count").cast(pl.Int64), pl.col("_stored").fill_null(0)
    surplus = count.cum_sum().over("_key") - stored
    return (
        new.with_columns(_key=key)
        .join(
            old.group_by(_key=key).agg(_stored=count.sum()), "_key", "left", maintain_order="left"
        )
        # Cumulative sums are slow, and most rows of an overlapping export need none.
        .filter(count.sum().over("_key") > stored)
        .with_columns(count=pl.min_horizontal(surplus, "count").clip(0).cast(pl.Int32))
        .filter(pl.col("count") > 0)
        .drop("_stored", "_key")
    )
