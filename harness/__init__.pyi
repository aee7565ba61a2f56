from .api import (
    amend as amend,
    apply as apply,
    calibrate as calibrate,
    compare as compare,
    export as export,
    freeze as freeze,
    kit as kit,
    plan as plan,
    predict as predict,
    prepare as prepare,
    release as release,
    report as report,
    run as run,
    score as score,
    verify as verify,
)
from .config.images import ImageSettings as ImageSettings
from .config.study import Scoring as Scoring
from .errors import (
    BatchesOut as BatchesOut,
    Failure as Failure,
    Inestimable as Inestimable,
    InputError as InputError,
    Stopped as Stopped,
)
from .extras import require_extra as require_extra
from .inputs.events import read_events as read_events
from .inputs.settings import Options as Options
from .llm.batch_api import BatchApi as BatchApi, BatchStatus as BatchStatus
from .llm.messages import (
    ApiError as ApiError,
    FinishReason as FinishReason,
    Limits as Limits,
    Reply as Reply,
    Request as Request,
    Token as Token,
)
from .llm.model import LanguageModel as LanguageModel
from .outcomes.class_scores import Scores as Scores
from .outcomes.curves import Curve as Curve
from .outcomes.kaplan_meier import kaplan_meier as kaplan_meier, restricted_mean as restricted_mean
from .outcomes.risk_sets import RiskSets as RiskSets
from .outcomes.risks import Risk as Risk, RiskScore as RiskScore
from .outcomes.weighting import Weighting as Weighting
from .plugin.api_use import Billing as Billing, Usage as Usage
from .plugin.called_models import ModelChoice as ModelChoice
from .plugin.case import Case as Case, Cases as Cases, Image as Image
from .plugin.hookspecs import hookimpl as hookimpl
from .plugin.patient_table import PatientTable as PatientTable
from .plugin.predictor import Brief as Brief, Predictor as Predictor
from .plugin.renderer import Renderer as Renderer, Series as Series, reading_image as reading_image
from .plugin.scorer import (
    Cost as Cost,
    Figure as Figure,
    Sample as Sample,
    Scorer as Scorer,
    SetRules as SetRules,
    on_leaderboard as on_leaderboard,
)
from .plugin.source import Dataset as Dataset, Source as Source
from .process.command import Command as Command
from .store.results import Results as Results
