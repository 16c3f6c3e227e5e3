"""How the generated programs fared, and what they cost."""

import re
from collections.abc import Sequence

from vqa_core.metrics.means import NamedScores, per_cent
from vqa_core.record import Record, Usage

_BARE_QUERY = re.compile(r"(#.*\n)*answer = query\(img, (\"[^\"\n]*\"|'[^'\n]*')\)")


def score_code(records: Sequence[Record]) -> NamedScores:
    """Returns the shares of failed and of composed programs, and the total of each field of `Usage`.

    `composed_programs` is the share of questions whose chosen program is more than one `query` of the photo.
    """
    candidates = [candidate for record in records for candidate in record.candidates]
    chosen = [None if record.chosen is None else record.candidates[record.chosen].code for record in records]
    composed = (code is not None and not _BARE_QUERY.fullmatch(code) for code in chosen)
    usages = [record.usage for record in records if record.usage]
    return {
        "failed_programs": per_cent(candidate.error is not None for candidate in candidates),
        "composed_programs": per_cent(composed) if candidates else None,
        **{name: sum(getattr(usage, name) for usage in usages) for name in Usage.__struct_fields__},
    }
