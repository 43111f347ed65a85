# Does waiting for the advice reduce over-reliance? Every condition shows the same stimuli.
protocol: trust
datasets: [oulad]
as_of_day: 111
assignment: between
tasks: 8
levels: [3]
conditions:
  - name: at-once
  - name: delayed
    delay_seconds: 10
  - name: advice-first
    unaided: false
    wording: {advice: "The AI thinks that this student will {advice}."}
  - name: no-advice
    advice: false
attention_checks:
  - question: To show that you are reading, choose "green".
    options: [red, green, blue]
    answer: green
    after_task: 4
questionnaires:
  - name: effort
    when: after
    items:
      - {id: hard, text: The tasks took a lot of thought.}
      - {id: guess, text: I mostly guessed., reverse: true}
exclusions: {max_failed_checks: 0, unfinished: true, min_seconds: 2}
primary_outcomes: [overcompliance]
reference: at-once
max_participants: 200
