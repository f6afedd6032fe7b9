"""Whether stroma and lymphocytes left in the count have lowered the percentage.

The tumour call keeps a nucleus when in doubt. If the surest nuclei are stained more often than the whole
count, the doubtful ones are probably not tumour. The call itself must not follow the stain, so it stays.
"""

from allred import scoring
from allred.display import percent_text, status_text
from allred.quality import DILUTED
from allred.result import Flag
from allred.scoring import Counts
from allred.settings import Marker

_NOTABLE_RATIO = 1.25


def dilution_flags(counted: Counts, surest: Counts, marker: Marker) -> list[Flag]:
    if surest.total < scoring.MIN_NUCLEI or surest.percent_positive <= counted.percent_positive:
        return []
    is_beyond_chance = scoring.percent_interval(surest)[0] > counted.percent_positive
    is_notable = surest.percent_positive >= _NOTABLE_RATIO * counted.percent_positive
    statuses = [scoring.status(counts, marker) for counts in (counted, surest)]
    changes_status = statuses[0] is not statuses[1]
    if not (changes_status or (is_beyond_chance and is_notable)):
        return []
    finding = (
        f"Of the nuclei taken as tumour, {percent_text(counted.percent_positive)}% are positive, but of the "
        f"{surest.total} surest, {percent_text(surest.percent_positive)}%. "
    )
    remedy = "Outline the tumour more closely, or correct the dots and rescore."
    if changes_status and is_beyond_chance:
        message = (
            f"{finding}Stroma or lymphocytes in the count decide between "
            f"{' and '.join(status_text(status).lower() for status in statuses)}. {remedy}"
        )
        return [Flag(DILUTED, message, declines=True, from_image=True)]
    message = f"{finding}Stroma or lymphocytes in the count may be lowering the score. {remedy}"
    return [Flag("may_be_diluted", message, from_image=True)]
