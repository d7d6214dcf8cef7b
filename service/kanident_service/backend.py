"""What stands behind the routes: the store, the broker and, in the embedded mode, the worker."""

from collections.abc import Callable

from kanident_service.watcher import Watcher
from kanident_worker.announcements import listener_for
from kanident_worker.broker import Publisher
from kanident_worker.node import WorkerNode
from kanident_worker.pipeline import Pipeline
from kanident_worker.settings import Settings
from kanident_worker.store.claims import Claims
from kanident_worker.store.database import open_store
from kanident_worker.store.jobs import Jobs
from kanident_worker.sweeper import Sweeper


class Backend:
    def __init__(self, settings: Settings, pipeline: Pipeline) -> None:
        engine = open_store(settings)
        claims = Claims(engine, settings.lease_seconds)
        self.settings = settings
        self.jobs = Jobs(engine)
        self.listener = listener_for(settings.broker_url)
        self.watcher = Watcher(self.jobs, self.listener)
        self.publisher = Publisher(settings, self.jobs)
        self.node = None if settings.broker_url else WorkerNode(settings, claims, self.listener.address, pipeline)
        self.stopping = False
        self._sweeper = Sweeper(claims, settings.retention_seconds)

    def start(self) -> None:
        if self.node:
            self.node.start()
        self.publisher.start()
        self._sweeper.start()

    def stop(self, hurry: Callable[[], bool] = lambda: True) -> None:
        if self.stopping:
            return
        self.stopping = True
        self._sweeper.stop()
        if self.node:
            self.node.drain(hurry)
        self.publisher.stop()
