"""Routes for LTI, xAPI and watches."""
