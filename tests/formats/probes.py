"""Requests sent to a stored home, both when it is created and in every later release."""

QUESTION = "Why does my knee lock when I kneel?"


def collect_responses(service):
    similar = service.post("/similar-questions", json={"query": QUESTION, "top_k": 100}).json()
    doctors = service.recommend_doctors(QUESTION, top_k=100)["doctors"]
    cautions = {match["consultation_id"]: match["cautions"] for match in similar["matches"]}
    return {
        "scores": {doctor["doctor_id"]: doctor["score"] for doctor in doctors},
        "matches": sorted(match["consultation_id"] for match in similar["matches"]),
        "cautions": cautions["kept"],
        "answer": service.get("/consultations/kept").json()["answer"],
        "erased": service.get("/consultations/erased").status_code,
        "capacity": service.get("/doctors/d01").json()["capacity"],
        "case_doctor": service.get("/cases/open").json().get("doctor_id"),
        "live_answer": service.get("/consultations/live").json().get("answer"),
        "feedback": service.get("/info").json()["feedback"],
    }
