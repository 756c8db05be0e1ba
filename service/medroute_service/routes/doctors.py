"""Routes that read and change the roster."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from medroute_core.schemas.records import Doctor, RequestId
from medroute_index.operations import doctors
from medroute_index.store.doctors import DoctorStatus, DutyChange, Profile
from medroute_service.middleware.authentication import require_role
from medroute_service.problems import describe_error_responses
from medroute_service.replica import Replica
from medroute_service.routes.conditional import IfMatch

_DOCTOR_PATH = "/doctors/{doctor_id:path}"


class Doctors(BaseModel):
    doctors: list[DoctorStatus]


def _add_etag(status: DoctorStatus, response: Response) -> DoctorStatus:
    response.headers["ETag"] = status.etag
    return status


def create_doctor_router(replica: Replica) -> APIRouter:
    router = APIRouter(
        tags=["roster"],
        dependencies=require_role("backend"),
        responses=describe_error_responses(401, 403),
    )

    def get_updated_status(doctor: Doctor, response: Response) -> DoctorStatus:
        replica.refresh_context()
        with replica.acquire_context() as context:
            return _add_etag(context.directory.get_status(doctor), response)

    @router.get("/doctors")
    def list_doctors() -> Doctors:
        """Every active doctor, eligible or not."""
        with replica.acquire_context() as context:
            return Doctors(doctors=context.directory.list_active())

    @router.get(_DOCTOR_PATH, responses=describe_error_responses(404, 422))
    def get_doctor(doctor_id: RequestId, response: Response) -> DoctorStatus:
        """One doctor, with their availability and load."""
        with replica.acquire_context() as context:
            doctor = doctors.require_active_doctor(context, context.state, doctor_id)
            return _add_etag(context.directory.get_status(doctor), response)

    @router.put(
        _DOCTOR_PATH,
        responses={
            201: {"model": DoctorStatus},
            **describe_error_responses(400, 409, 413, 422, 503),
        },
    )
    def put_doctor(doctor_id: RequestId, body: Profile, response: Response) -> DoctorStatus:
        """Add a doctor, or replace their profile, department and name."""
        with replica.acquire_context() as context:
            doctor, is_new = doctors.put_doctor(replica.state_cache, context, doctor_id, body)
        response.status_code = 201 if is_new else 200
        return get_updated_status(doctor, response)

    @router.patch(_DOCTOR_PATH, responses=describe_error_responses(400, 404, 412, 413, 422, 503))
    def patch_doctor(
        doctor_id: RequestId, body: DutyChange, response: Response, if_match: IfMatch = None
    ) -> DoctorStatus:
        """Set availability, capacity or open cases. Omitted fields keep their values."""
        with replica.acquire_context() as context:
            doctor = doctors.update_availability(
                replica.state_cache, context, doctor_id, body, if_match
            )
        return get_updated_status(doctor, response)

    @router.delete(_DOCTOR_PATH, status_code=204, responses=describe_error_responses(404, 422, 503))
    def delete_doctor(doctor_id: RequestId) -> None:
        """Remove a doctor, even if later exports list them. Their answers remain searchable."""
        with replica.acquire_context() as context:
            doctors.remove_doctor(replica.state_cache, context, doctor_id)
        replica.refresh_context()

    return router
