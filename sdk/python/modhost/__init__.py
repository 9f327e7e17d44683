"""Write a modhost mod in Python.

A mod is a subclass of `BaseMod`. All that it changes and emits for one event commits with that event, or not at
all. Handlers never wait: work that does is a `job`. `modhost mod new NAME --lang python` makes a project.
"""

from . import directory
from .errors import Conflict, Failed, Forbidden, Invalid, NotFound, Refusal, StorageError, TooLarge
from .events import Answer, Audience, Event, Rewrite
from .handlers import answer, guard, intercept, job, listen, on_job_end, on_report, on_timer
from .jobs import Job, JobEnd
from .mod import BaseMod
from .network import Network
from .table import Table

__all__ = [
    "Answer",
    "Audience",
    "BaseMod",
    "Conflict",
    "Event",
    "Failed",
    "Forbidden",
    "Invalid",
    "Job",
    "JobEnd",
    "Network",
    "NotFound",
    "Refusal",
    "Rewrite",
    "StorageError",
    "Table",
    "TooLarge",
    "answer",
    "directory",
    "guard",
    "intercept",
    "job",
    "listen",
    "on_job_end",
    "on_report",
    "on_timer",
]
