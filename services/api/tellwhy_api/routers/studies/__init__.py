"""Routes for studies, their participants and their analysis."""
