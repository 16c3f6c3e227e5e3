"""Made-up questions in GQA's manner, none of them among the prompts' examples."""

import random

_FORMS = (
    "What color is the {a} near the {b}?",
    "Is there a {a} or a {b} in the photo?",
    "Is the {a} to the left or to the right of the {b}?",
    "What is the {a} next to the {b} made of?",
    "Does the {a} look {color}?",
    "Who is holding the {color} {a}?",
    "What kind of furniture is behind the {a}?",
    "Do the {a} and the {b} have the same color?",
    "What is in front of the {color} {a}?",
    "Is the {a} on a {b}?",
    "Which type of animal is {color}?",
    "On which side of the picture is the {color} {a}?",
)
_NAMES = ("cup", "chair", "bottle", "dog", "car", "lamp", "bench", "bag", "plate", "bicycle", "clock", "fence")
_COLORS = ("red", "white", "black", "green", "blue", "brown")


def draw_questions(rng: random.Random, count: int) -> list[str]:
    """Returns that many different questions. Their forms take turns."""
    questions: dict[str, None] = {}
    while len(questions) < count:
        a, b = rng.sample(_NAMES, 2)
        questions[_FORMS[len(questions) % len(_FORMS)].format(a=a, b=b, color=rng.choice(_COLORS))] = None
    return list(questions)
