"""Stacked aggregations, defined by Featuretools and computed by Polars."""
