"""An LTI 1.3 tool: a launch from a course opens a student's outlook, or a teacher's list."""
