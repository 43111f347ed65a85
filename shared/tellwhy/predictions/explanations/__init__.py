"""Selection, storage and wording of reasons and suggestions."""
