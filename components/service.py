"""What every tab and route works with."""

from components.admission import Admission
from components.kept import Kept
from inference.limits import Limits
from inference.pool import ModelPool


class Service:
    def __init__(self, pool: ModelPool, limits: Limits) -> None:
        self.pool = pool
        self.limits = limits
        self.admission = Admission(limits)
        self.kept = Kept()
