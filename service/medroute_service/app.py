"""Assembles the ASGI app from the routers and the middleware."""

from importlib.metadata import version

from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from medroute_service.metrics import Metrics
from medroute_service.middleware.authentication import AuthenticationMiddleware
from medroute_service.middleware.body_limits import BodyLimitMiddleware
from medroute_service.middleware.load_shedding import LoadSheddingMiddleware
from medroute_service.middleware.request_logging import RequestLoggingMiddleware
from medroute_service.middleware.write_visibility import WriteVisibilityMiddleware
from medroute_service.peers.shared_state import WriteMarker
from medroute_service.peers.supervisor import PeerConfig
from medroute_service.problems import add_exception_handlers
from medroute_service.replica import Replica
from medroute_service.routes.cases import create_case_router
from medroute_service.routes.console import add_console
from medroute_service.routes.consultations import create_consultation_router
from medroute_service.routes.doctors import create_doctor_router
from medroute_service.routes.feedback import create_feedback_router
from medroute_service.routes.questions import create_question_router
from medroute_service.routes.status import create_status_router
from medroute_service.workers.pool import WorkerPool
from medroute_service.workers.scheduler import QueryScheduler


def create_app(replica: Replica, config: PeerConfig) -> ASGIApp:
    metrics, pool = Metrics(replica), WorkerPool(replica)
    metrics.workers.set_function(lambda: pool.process_count)
    scheduler = QueryScheduler(pool, metrics, replica.workspace.settings.longest_wait_seconds)
    app = FastAPIOffline(
        title="medroute",
        summary="Routes patients' questions to doctors, and finds the ones already answered.",
        version=version("medroute"),
        lifespan=lambda _: pool.supervise_workers(),
        redoc_url=None,
        static_url="/assets/docs",
        redirect_slashes=False,
        # FastAPI would export validation failures and exception messages to OpenTelemetry.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.include_router(create_question_router(scheduler))
    app.include_router(create_doctor_router(replica))
    app.include_router(create_consultation_router(replica))
    app.include_router(create_case_router(replica, scheduler))
    app.include_router(create_feedback_router(replica))
    app.include_router(create_status_router(replica, scheduler, metrics))
    add_console(app)

    # From the innermost to the outermost.
    add_exception_handlers(app)
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(AuthenticationMiddleware, replica.state_cache, config.keyless_role)
    if directory := config.shared_directory:
        app.add_middleware(WriteVisibilityMiddleware, replica, WriteMarker(directory))
        metrics.share_with_peers(directory, config.process_index)
    app.add_middleware(RequestLoggingMiddleware, metrics, replica)
    return LoadSheddingMiddleware(app, scheduler, metrics)
