"""What one server process shares between its requests."""

from collections.abc import Callable
from dataclasses import dataclass, field

from optsweep_api.watching import Watcher
from optsweep_api.workload import Workload
from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database


@dataclass
class Services:
    settings: Settings
    db: Database
    exposed: bool = False
    """Whether the server listens beyond loopback, and so always asks for a token."""
    own_token: str | None = None
    """For a server that one command runs for itself: the only token that it accepts."""
    pool: str | None = None
    """The private pool whose plug-ins this server may use."""
    on_work: Callable[[int], None] = lambda _: None
    """Told a sweep's id when it has new pending runs."""
    on_round: Callable[[], None] = lambda: None
    """Told when a search has added runs."""

    workload: Workload = field(default_factory=Workload)
    watcher: Watcher = field(init=False)

    def __post_init__(self) -> None:
        self.watcher = Watcher(self.db)
