"""Field names that registries and trials use for what happened after treatment began."""

import re

_ENDPOINT = "os|pfs|pfi|dfs|dfi|dss|rfs|efs|ttnt|ttp|survival|death|followup|follow_up"
_WHOLE_NAME = re.compile(f"{_ENDPOINT}|dead|died|deceased|alive|censored|censor|outcome|response|ongoing")
_PART_OF_NAME = re.compile(
    rf"""(?<![a-z0-9])(
        ({_ENDPOINT})_(status|event|time|date|days?|months|years)
        | (overall|free|specific)_survival | vital_?status | tumou?r_status | neoplasm_cancer_status
        | (days_to|date_of|cause_of|age_at|year_of)_(death|follow_?up) | cod_to_site
        | last_(contact|follow_?up|known_alive) | lost_to_follow_?up
        | new_tumou?r_event | recurrence_status | days_to_(tumou?r_)?(recurrence|progression)
        | (treatment|therapy)_(outcome|effect|end_reason|ongoing) | (best|measure_of|treatment|therapy)_response
        | reason_(stopped|discontinued|for_(stopping|discontinuation)) | (stop|discontinuation)_reason
        | days_to_\w*(end|stop)
        | (stop|end)_(date|day) | ended_days_to | number_of_cycles
    )(?![a-z0-9])""",
    re.VERBOSE,
)


def names_an_outcome(name: str) -> bool:
    """Whether a code or a column is called what an outcome is usually called, in any case and punctuation."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")
    return bool(_WHOLE_NAME.fullmatch(words) or _PART_OF_NAME.search(words))
