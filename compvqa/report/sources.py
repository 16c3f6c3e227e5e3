"""Says what decided an answer, how sure it is, and what each source had to do with it."""

from vqa_core.record import DecidedBy, Record, Status

DECIDED_BY = {
    DecidedBy.PROGRAM: "the program outweighed the vision model",
    DecidedBy.BOTH: "the program and the vision model agree",
    DecidedBy.VISION: "from the vision model",
    DecidedBy.COMBINED: "best by the program and the vision model together, though the first choice of neither",
}
DECIDERS = {
    DecidedBy.PROGRAM: "the program",
    DecidedBy.BOTH: "both, agreeing",
    DecidedBy.VISION: "the vision model",
    DecidedBy.COMBINED: "their sum",
}
"""The short names of the same, for a filter or a chart."""
SOURCES = {"vision": "vision model", "program": "program", "prior": "answer prior"}
"""In the order of a `Weighing`'s probabilities."""
SHOWN_ANSWERS = 3


def remarks_on(record: Record) -> list[str]:
    """Returns what went wrong or else what decided, and then the confidence."""
    remarks = [f"no {thing} was found" for thing in record.missing]
    if record.status == Status.ABSTAINED:
        remarks.append(f"abstained; it would have said '{record.withheld}'" if record.withheld else "abstained")
    elif record.status != Status.OK and not record.missing:
        remarks.append(record.status.replace("_", " "))
    elif record.decided_by and not record.missing:
        remarks.append(DECIDED_BY[record.decided_by])
    if record.confidence is not None:
        remarks.append(f"confidence {record.confidence:.2f}")
    return remarks


def shares_of(record: Record) -> str:
    """Returns a sentence with each source's percentage of the answer's lead, or "" where none were weighed.

    If the vision model decided, though the program has a share, a second sentence says that it alone gives that answer.
    """
    shares = record.weighing.shares if record.weighing else {}
    largest_first = sorted(shares, key=lambda source: -shares[source])
    parts = [f"{SOURCES.get(source, source)} {round(100 * shares[source])}%" for source in largest_first]
    if not parts:
        return ""
    is_redundant = record.decided_by == DecidedBy.VISION and shares.get("program")
    remark = " The vision model alone gives the same answer." if is_redundant else ""
    return f"Share in the result: {', '.join(parts)}.{remark}"


def weighed_answers(record: Record) -> list[list[str]]:
    """Returns a table of each source's probabilities, with a heading.

    It has a row for the answer, for each source's first choice, for the expected answer, and for the likeliest others.
    """
    if not record.weighing or not record.weighing.evidence:
        return []
    # The vision model's probabilities are stored as shares of what it gives all the listed answers together.
    coverage = record.weighing.coverage
    evidence = {answer: (vision * coverage, *rest) for answer, (vision, *rest) in record.weighing.evidence.items()}
    active_sources = [place for place in range(len(SOURCES)) if any(each[place] for each in evidence.values())]
    favourites = [max(evidence, key=lambda answer: evidence[answer][place]) for place in active_sources]
    likeliest = sorted(evidence, key=lambda answer: -sum(evidence[answer]))[:SHOWN_ANSWERS]
    answers = dict.fromkeys([record.answer or record.withheld, *favourites, record.expected, *likeliest])
    names = list(SOURCES.values())
    table = [["answer", *(names[place] for place in active_sources)]]
    for answer in answers:
        if answer in evidence:
            table.append([answer, *(f"{evidence[answer][place]:.2f}" for place in active_sources)])
    return table
