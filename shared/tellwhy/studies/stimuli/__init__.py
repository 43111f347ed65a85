"""Generation of a study's feature sets, models and stimuli."""
