"""Field names that registries and trials use for what happened after treatment began."""

import re

from harness.inputs.column_names import column_key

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


_STEM = (
    "os|pfs|pfi|dfs|dfi|dss|css|rfs|efs|mfs|dmfs|lrfs|ttp|ttnt|surv|survival|fu|followup|death|dead|event"
    "|rec|recur|recurrence|relapse|prog|progression|cens|censor"
)
_TIME_WORD = "time|days?|weeks?|months?|mos?|years?|yrs?"
_STATUS_WORD = "status|stat|event|cens|censor|ind|indicator|flag"
_TIME = re.compile(
    rf"[dfprs]?time|lenfol|({_STEM})(time|in)?({_TIME_WORD})|({_TIME_WORD})(to|until)?({_STEM})|time(in)?({_TIME_WORD})"
)
_STATUS = re.compile(
    rf"[dfpr]stat|status|event|cens|cnsr|recur(red|rence)?|relapsed?|progress(ed|ion)|dmfs"
    rf"|({_STEM})({_STATUS_WORD})|({_STATUS_WORD})({_STEM})"
)
_COMPETING = re.compile(
    rf"(is|has)?(competing(risk|death)?|comprisk|compevent)s?({_STATUS_WORD})?"
    r"|(death|dead|died)(of|from)?other(causes?)?|other(cause)?death"
)
_ENTRY = re.compile(
    r"((late|delayed)?entry|lefttrunc(ation)?|truncation)(time|days?|weeks|months|years)?"
    r"|(time|days|weeks|months|years)(to|of)?entry|tstart|tentry"
)


def names_a_follow_up_time(column: str) -> bool:
    """In a table without dates. An event table may rightly have such a code from before the landmark."""
    return bool(_TIME.fullmatch(column_key(column)))


def names_a_status(column: str) -> bool:
    """Likewise, for the column that says whether an endpoint was reached."""
    return bool(_STATUS.fullmatch(column_key(column))) or names_a_competing_event(column)


def names_a_competing_event(column: str) -> bool:
    return bool(_COMPETING.fullmatch(column_key(column)))


def names_an_entry(column: str) -> bool:
    """The time from which a patient is at risk. `entry_year` and `entry_date` are calendar times, and not meant."""
    return bool(_ENTRY.fullmatch(column_key(column)))
