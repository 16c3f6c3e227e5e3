"""Rules for where a thing is: "on the left", "behind the sofa"."""

from vqa_core.geometry import LEFT_OF, RIGHT_OF
from vqa_core.language.chart import Doubtful
from vqa_core.language.english import LISTS
from vqa_core.language.meaning import (
    And,
    Attribute,
    Meaning,
    Ranked,
    Relation,
    Thing,
    both,
)
from vqa_core.language.rules.noun_phrases import MODIFIER, is_a_photo, is_the_photo
from vqa_core.language.word_classes import UNLIKELY, alias, rule

_SIDE_OF = {"left": LEFT_OF, "right": RIGHT_OF}

# Places in the photo.

alias("the_photo", "the|this|that <photo>")
alias("of_photo", "of|in <the_photo>")


@rule("in_photo", "[visible]? anywhere|somewhere? in|within [the_photo]", "[visible] here?", cost=-0.1)
def _in_photo() -> Meaning:
    """Reads "in the photo", which claims nothing."""
    return And()


@rule("place", "on|at|in|toward|towards the? <side> [of_photo]?", "on|to your|our|my <side>", cost=-0.1)
@rule("place", "to the <side>", "to the <side> of|in the|this image|photo|photograph|scene|frame", cost=-0.1)
def _horizontally(side: str) -> Attribute:
    """Reads "on the left" as a side of the photo."""
    return Attribute(side, "hposition")


@rule("place", "on|at|in|near|toward|towards the <level> [of_photo]?", cost=-0.1)
def _vertically(level: str) -> Attribute:
    """Reads "at the top" as a part of the photo."""
    return Attribute(level, "vposition")


@rule("place", "on|at|in the <level> <side> corner? [of_photo]?")
def _in_a_corner(level: str, side: str) -> Meaning:
    return both(_vertically(level), _horizontally(side))


@rule("rank", "on|at|to the far|extreme|very <side> [of_photo]?", "farthest|furthest|most to|on the <side>")
def _outermost(side: str) -> Ranked:
    """Reads "on the far left" as `leftmost`."""
    return Ranked(f"{side}most")


@rule("rank", "<superlative> to|from [viewer]")
def _by_distance(superlative: str) -> Ranked | None:
    """Reads "closest to the camera"."""
    return Ranked(superlative) if superlative in ("closest", "farthest") else None


# Places beside other things.

alias("link", "<preposition>", "right <preposition>", "<sideways>")


@rule(
    "sideways",
    "[further]? on|at|to|toward|towards the? <side> of|from",
    "the? <side> of",
    "[further] <side> of",
    "<side> from",
    "[further] to|on|toward|towards the <side> [of_photo]? than",
    "[further] <side> [of_photo]? than",
    "closer|nearer to? the <side> edge? [of_photo]? than",
    "on|to the <side> [of_photo]? relative|compared to|with",
    "on|to the immediate|far <side> of",
)
def _sideways(side: str) -> str:
    """Returns GQA's relation for `left` or `right`, however the text words it."""
    return _SIDE_OF[side]


@rule("sideways", "leftward|leftwards of|from")
def _leftward() -> str:
    return LEFT_OF


@rule("sideways", "rightward|rightwards of|from")
def _rightward() -> str:
    return RIGHT_OF


rule("own_side", "on|at|to its|his|her|their <side>")(_sideways)


@rule("link", "<preposition> the <region> of", cost=-0.1)
def _at_a_region(preposition: str, region: str) -> str:
    """Reads "at the back of" as one relation."""
    return f"{preposition} the {region} of"


@rule("link", "much|far? <comparative> [of_photo]? than", "much|far? <altitude> edge? [of_photo]? than")
def _than(comparative: str) -> str:
    """Reads "taller than" as a relation."""
    return f"{comparative} than"


@rule("link", "much? <comparative> <preposition> <viewer> than", cost=-UNLIKELY)
def _than_from_here(comparative: str, preposition: str, viewer: str) -> str:
    """Reads "closer to the camera than" as one relation."""
    return f"{comparative} {preposition} {viewer} than"


@rule("link", "high|well|far|way|up|down|somewhere <preposition>", "very|quite <preposition>", cost=MODIFIER)
def _emphasised(preposition: str) -> str | None:
    """Reads "high above" as "above"."""
    return preposition if preposition in LISTS["gradable"] else None


@rule("place", "<link> <things>")
def _place(link: str, things: Meaning) -> Relation | Doubtful | None:
    """Reads "on the table". It refuses what names no other thing, as "on top" and "in the photo" do."""
    if "between" in link and isinstance(things, And):
        return None  # A relation has two ends.
    is_a_bare_region = isinstance(things, Thing) and things.name in ("top", "bottom", "back") and not things.claims
    if is_a_bare_region and link in ("on", "in", "at"):
        return None  # "On top" and "at the back" name no thing.
    if link in ("in", "within") and is_a_photo(things):
        return None
    if is_the_photo(things):
        is_a_region = link.startswith(("in the", "at the", "on the"))
        return None if is_a_region else Doubtful(Relation(link, things), MODIFIER)
    return Relation(link, things)


@rule("place", "<link> and <link> <things>", cost=0.1)
def _two_places(first: str, second: str, things: Meaning) -> Meaning:
    """Reads "above and to the left of the plate"."""
    return both(Relation(first, things), Relation(second, things))


@rule("place", "on|at|to <owner> immediate? <side>")
def _at_someones_side(owner: Thing, side: str) -> Relation:
    """Reads "on the man's left" as to the left of him in the photo."""
    return Relation(_SIDE_OF[side], owner)


@rule("place", "in <colors>")
def _dressed_in(clothes: Thing) -> Relation:
    """Reads "in black" as wearing that colour."""
    return Relation("wearing", clothes)
