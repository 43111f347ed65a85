"""Commands. `cli.main.SECTIONS` lists these modules."""
