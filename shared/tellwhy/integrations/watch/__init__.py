"""The watch: a model for each week of a running course, and new predictions as its data arrives."""
