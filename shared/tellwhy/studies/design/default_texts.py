"""Default texts for participants, which a study file can override."""

from tellwhy.studies.design.components import Questionnaire, QuestionnaireItem

TITLE = "Predicting how students will do"

CONSENT = """\
This study asks how people make judgements with the help of a computer model. You will look at \
short summaries of students' course activity, and predict how each student did.

We record your answers and how long they take, under a participant number. The id in your link \
is used only to let you carry on where you stopped, and for any payment.

Taking part is voluntary. You can stop at any time, and "Withdraw" at the foot of the page erases \
your answers. By agreeing, you confirm that you are 18 or older and want to take part."""

INSTRUCTIONS = {
    "trust": """\
Each task shows a few facts about one student. Your job is to predict how that student did.

You may be shown a computer model's prediction, with more or less explanation. When you are, you \
decide again and say how much you trust it. Keep your answer or change it, as you see fit.

The model is not always right. Try to be as accurate as you can.""",
    "interpretability": """\
Each task shows a few facts about one student. First you predict how that student did. Then you \
see a computer model's prediction, and decide again.

After that you see the real result, and rate how easy each fact was to understand. There are no \
right or wrong ratings.""",
}

DEBRIEF = """\
Thank you for taking part. The study compares ways of describing a student's work and of \
presenting a model's advice, to learn which of them help people to decide well.

The tasks may have been picked so that the model was wrong in a set share of them."""

QUESTIONS = {
    "outcome": "Will this student pass or fail the course?",
    "score": "Will this student's score be high or low, compared with the middle of their class?",
    "own": "What is your answer?",
}

LEVEL_TITLES = {
    1: "With the model's advice",
    2: "With what matters to the model",
    3: "With the model's reasons",
}
TRUST_SCALE = ["Not at all", "A little", "Somewhat", "A lot", "Fully"]
EASE_SCALE = ["Very hard", "Hard", "Neither", "Easy", "Very easy"]

# The project's own wording, not a validated instrument: a study file can supply one.
PROPENSITY_QUESTIONNAIRE = Questionnaire(
    name="propensity_to_trust",
    title="You and technology",
    items=[
        QuestionnaireItem(
            id="default", text="I tend to trust a computer system until it lets me down."
        ),
        QuestionnaireItem(
            id="advice", text="I am comfortable acting on advice that software gives me."
        ),
        QuestionnaireItem(id="problems", text="Automated tools usually help me to solve problems."),
        QuestionnaireItem(
            id="doubt", text="I doubt most of what automated systems tell me.", reverse=True
        ),
        QuestionnaireItem(id="dependable", text="On the whole, I find technology dependable."),
        QuestionnaireItem(
            id="rely", text="I would rely on an automated system for something that matters."
        ),
    ],
)
