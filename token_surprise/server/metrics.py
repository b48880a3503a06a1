"""What Prometheus reads. The model's figures include the page's use of it."""

import time
from collections.abc import Iterator
from typing import Any

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inference.serving.run import Service

PREFIX = "token_surprise"
MEASURED_ROUTES = (
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/responses",
    "/v1/score",
    "/v1/models",
    "/invoke",
)
BUCKET_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = prometheus.CollectorRegistry()
        shared: dict[str, Any] = {"namespace": PREFIX, "registry": self.registry}
        self.requests = prometheus.Counter(
            "requests", "API requests, by their status.", ["route", "status"], **shared
        )
        self.first_byte_seconds = prometheus.Histogram(
            "first_byte_seconds",
            "Until an answer begins: in a stream, its first token.",
            ["route"],
            buckets=BUCKET_SECONDS,
            **shared,
        )
        self.request_seconds = prometheus.Histogram(
            "request_seconds", "Until an answer ends.", ["route"], buckets=BUCKET_SECONDS, **shared
        )
        prometheus.ProcessCollector(registry=self.registry)
        self.registry.register(self)  # so that each scrape also calls `self.collect`

    def collect(self) -> Iterator[Metric]:
        """Yield the figures of the queue and the models. The registry calls this at each scrape."""
        under_way = len(self._service.admission)
        yield GaugeMetricFamily(f"{PREFIX}_requests_under_way", "Places taken.", under_way)
        # These are in the order of the figures that `backend.activity()` returns.
        families: tuple[GaugeMetricFamily | CounterMetricFamily, ...] = (
            GaugeMetricFamily(f"{PREFIX}_sequences", "Running or waiting.", labels=["model"]),
            CounterMetricFamily(f"{PREFIX}_tokens_read", "Of prompts and texts.", labels=["model"]),
            CounterMetricFamily(f"{PREFIX}_tokens_written", "Sampled.", labels=["model"]),
        )
        for name, model in self._service.pool.loaded().items():
            for family, value in zip(families, model.backend.activity(), strict=True):
                family.add_metric([name], value)
        yield from families


class RequestTimer:
    """Middleware that counts and times the API's requests."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = scope.get("path")
        if route not in MEASURED_ROUTES:
            return await self._app(scope, receive, send)
        start = time.perf_counter()

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._metrics.requests.labels(route, message["status"]).inc()
                elapsed = time.perf_counter() - start
                self._metrics.first_byte_seconds.labels(route).observe(elapsed)
            await send(message)

        try:
            return await self._app(scope, receive, send_and_count)
        finally:
            self._metrics.request_seconds.labels(route).observe(time.perf_counter() - start)
