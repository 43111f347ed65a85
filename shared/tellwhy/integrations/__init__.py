"""xAPI, LTI and weekly watches."""
