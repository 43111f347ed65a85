# Reads the MIDFIELD practice data: tellwhy import midfield FOLDER --mapping midfield.yaml
student:
  table: students
  columns: {student: mcid}
  other_columns: keep
term:
  table: terms
  columns:
    student: mcid
    gpa: gpa_term
    credits: hours_term
    credits_attempted: hours_term_attempt
    programme:
      column: cip6
      lookup: {file: cip, key: cip6, value: cip4name}
"*course.*":
  table: grades
  repeats: last
  columns:
    student: mcid
    term: term_course
    course: [abbrev, number]
    level: {column: number, pattern: '\d'}
    points:
      column: grade
      lookup: {file: grade_scale, key: letter_grade, value: points}
    grade: grade
degree:
  table: degrees
  columns: {student: mcid, term: term_degree}
  records_end_by: institution
  years: 6
