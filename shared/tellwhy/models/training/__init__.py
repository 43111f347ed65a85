"""Training. Start reading at `pipeline.train_model`; `job` connects it to storage."""
