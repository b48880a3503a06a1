"""What every tab and route works with."""

from dataclasses import dataclass, field

from components.kept import Kept
from inference.limits import Limits
from inference.pool import ModelPool


@dataclass(frozen=True)
class Service:
    pool: ModelPool
    limits: Limits
    kept: Kept = field(default_factory=Kept)
