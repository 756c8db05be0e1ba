"""End-to-end tests of the console in Chromium. They share one service, and so one module."""

import json
import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import medroute
from browser import ConsoleTab
from medroute_core.schemas.api import Caution, UrgentReason
from servers import require_program
from support import HEADACHE_DOCTOR_ID, MIGRAINE_QUERY, Deployment, make_sentinel_consultation

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script><b>bold</b>'
MARKUP_PLACEHOLDER = "especially"
"""Loading strips markup from texts, so a test substitutes `MARKUP` for this in the responses."""
DOSE_QUERY = "Can I take 400 mg of ibuprofen for my migraine?"
UNSEEN_QUERY = "What do my results mean?"
URGENT_QUERY = "I have crushing chest pain"
CHINESE_QUERY = "孩子发烧三天了，可以吃布洛芬吗？"
ANSWER = "Rest.\nIn the dark."
NEXT_YEAR = datetime.now(UTC).year + 1
SCREEN_SELECTORS = {
    "paste": "textarea",
    "doctors": ".doctor-row",
    "reports": ".chart",
    "retired": ".record-list",
    "status": ".facts",
}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, model):
    deployment = Deployment(tmp_path_factory.mktemp("console"), model, every=12)
    deployment.consultations = [
        *(row for row in deployment.consultations if row["question"] != MIGRAINE_QUERY),
        make_sentinel_consultation(
            "migraine", question=MIGRAINE_QUERY, answer=ANSWER, asked_at="2026-12-01"
        ),
        make_sentinel_consultation("dose", question=DOSE_QUERY, answer="Yes, with food."),
        make_sentinel_consultation("dose-2", question=DOSE_QUERY, answer="Yes, after a meal."),
        make_sentinel_consultation("unseen", question=UNSEEN_QUERY),
        make_sentinel_consultation("urgent", question=URGENT_QUERY, answer="Do not worry."),
        make_sentinel_consultation(
            "chinese", question=CHINESE_QUERY, answer="可以。" * 200, doctor_id="王"
        ),
        make_sentinel_consultation(
            f"a/b?{MARKUP}",
            question=f"Why is my knee stiff? {MARKUP_PLACEHOLDER}",
            answer=MARKUP_PLACEHOLDER,
            turns=[{"role": "doctor", "text": MARKUP_PLACEHOLDER}],
            doctor_id=MARKUP,
        ),
    ]
    deployment.doctors += [
        {
            "doctor_id": MARKUP,
            "name": MARKUP_PLACEHOLDER,
            "department": MARKUP_PLACEHOLDER,
            "profile": "Stiff knees",
        },
        {"doctor_id": "王", "name": "王医生", "department": "儿科", "profile": "小儿发热、咳嗽"},
    ]
    deployment.build_index()
    deployment.staff_key = medroute.create_key("staff", home=deployment.home)
    return deployment


@pytest.fixture(scope="module")
def running_service(deployment):
    with deployment.start_service(key=deployment.staff_key) as service:
        yield service


@pytest.fixture
def service(running_service):
    """The service, with no open case, no retired answer and no doctor away."""
    service = running_service
    for case in service.get("/cases").json()["cases"]:
        service.patch(f"/cases/{case['case_id']}", json={"outcome": "closed"}).raise_for_status()
    for consultation_id in list_retired_ids(service):
        set_retired(service, consultation_id, retired=False)
    for doctor_id in list_absences(service):
        service.patch(f"/doctors/{doctor_id}", json={"available": True}).raise_for_status()
    return service


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"))


@pytest.fixture
def open_tab(browser, service, deployment):
    """Each tab is another user. Teardown fails on a JavaScript error or cross-origin request."""
    errors = []

    def open_tab(key=deployment.staff_key, locale="en-GB", **options):
        permissions = ["clipboard-read", "clipboard-write"]
        context = browser.new_context(locale=locale, permissions=permissions, **options)
        tab = ConsoleTab(stack.enter_context(context), str(service.base_url), errors)
        if key:
            tab.sign_in(key)
            expect(tab.page.get_by_role("navigation")).to_be_visible()
        return tab

    with ExitStack() as stack:
        yield open_tab
    assert not errors


@pytest.fixture
def tab(open_tab):
    return open_tab()


def create_case(service, case_id, query=MIGRAINE_QUERY):
    service.put(f"/cases/{case_id}", json={"query": query}).raise_for_status()
    return case_id


def get_case(service, case_id):
    return service.get(f"/cases/{case_id}").raise_for_status().json()


def set_retired(service, consultation_id, *, retired=True):
    service.patch(f"/consultations/{consultation_id}", json={"retired": retired}).raise_for_status()


def list_retired_ids(service):
    return service.get("/retired").json()["consultation_ids"]


def list_absences(service):
    roster = service.get_roster()
    return {key: doctor["away_until"] for key, doctor in roster.items() if not doctor["available"]}


def get_doctor_row(tab, doctor_id):
    return tab.page.locator(".doctor-row, .candidate").filter(has_text=f"· {doctor_id}")


def test_only_a_staff_key_signs_in_and_revoking_it_clears_patient_text(open_tab, deployment):
    keys = {role: medroute.create_key(role, home=deployment.home) for role in ("backend", "staff")}
    tab = open_tab(key=None)
    for key, expected_error in {"medroute_wrong": "unknown", "钥匙": "not a key"}.items():
        tab.sign_in(key)
        expect(tab.alert).to_contain_text(expected_error)
    tab.sign_in(keys["backend"])
    expect(tab.alert).to_contain_text("needs a staff")
    tab.sign_in(f" {keys['staff']} ")
    expect(tab.page.get_by_text("can miss an emergency")).to_be_visible()
    tab.paste_question(MIGRAINE_QUERY)
    expect(tab.banner).to_be_visible()

    medroute.revoke_key(keys["staff"], home=deployment.home)
    expect(tab.alert).to_contain_text("revoked")
    assert "throbbing" not in tab.page.content()
    tab.sign_in(deployment.staff_key)
    expect(tab.case).to_contain_text("does not exist")
    tab.get_button("Sign out").click()
    expect(tab.page.get_by_label("Staff key")).to_be_focused()
    assert tab.page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_a_keyless_backend_caller_is_asked_for_a_key(open_tab):
    tab = open_tab(key=None)
    tab.page.route("**/info", lambda route: route.fulfill(json={"role": "backend"}))
    tab.page.reload()
    expect(tab.page.get_by_label("Staff key")).to_be_focused()
    expect(tab.alert).to_have_count(0)


def test_the_queue_refreshes_itself_and_is_cleared_by_keyboard_alone(tab, service):
    create_case(service, "to-settle")
    create_case(service, "to-assign", DOSE_QUERY.replace("400", "4000"))
    create_case(service, "emergency", URGENT_QUERY)
    rows = tab.page.locator(".case-row")
    expect(rows).to_contain_text(["UrgentWaitingjust now", "Same question", "Related only"])

    tab.press_shortcut("n")
    expect(tab.banner).to_contain_text("Possible emergency: heart symptoms")
    tab.press_shortcut("/")
    tab.page.keyboard.type("cardio d02")
    tab.focus_with_tab(tab.get_button("Assign to Dr. Heron (fictional)"), max_presses=1)
    expect(tab.case).not_to_contain_text("Do not worry")
    expect(tab.page.get_by_role("button", name=re.compile("Copy|Settle"))).to_have_count(0)
    tab.page.keyboard.press("Enter")
    tab.press_shortcut("n")

    expect(tab.banner).to_contain_text("Already answered")
    tab.press_shortcut("c")
    expect(tab.case).to_contain_text("Copied.")
    assert tab.page.evaluate("navigator.clipboard.readText()") == ANSWER
    tab.press_shortcut("s")
    tab.press_shortcut("n")

    expect(tab.banner).to_contain_text("Related only")
    expect(tab.get_shortcut_control("s")).to_have_count(0)
    tab.press_shortcut("a")
    expect(rows).to_contain_text(["UrgentAssigned to Dr. Heron"])
    expect(rows).to_have_count(1)
    settled_case = get_case(service, "to-settle")
    assert (settled_case["outcome"], settled_case["consultation_id"]) == ("settled", "migraine")
    assert get_case(service, "to-assign")["doctor_id"] == HEADACHE_DOCTOR_ID


def test_each_verdict_has_its_own_colour_and_reason(tab):
    expected_banners = {
        DOSE_QUERY.replace("400", "4000"): ("neutral", "A dose or amount differs"),
        UNSEEN_QUERY: ("warning", "The same question, but its answer may not apply"),
        "Which graphics card is best for gaming?": ("neutral", "it needs a doctor"),
        DOSE_QUERY: ("good", "The wording is the same"),
    }
    for query, (tone, reason) in expected_banners.items():
        tab.paste_question(query)
        expect(tab.page.locator(f".banner.{tone}")).to_contain_text(reason)
        if "4000" in query:
            expect(tab.case.locator("mark")).to_have_text(["4000 mg", "400 mg"])
        if "gaming" in query:
            expect(tab.case).to_contain_text("No doctor is a clear fit")
            expect(tab.get_shortcut_control("a")).to_have_count(0)
    tab.page.get_by_text("1 other answer").click()
    expect(tab.case.get_by_text(re.compile("Yes, (with food|after a meal)")).last).to_be_visible()

    tab.focus_with_tab(tab.page.get_by_role("searchbox"))
    tab.get_button("Different").press("Enter")
    expect(tab.banner).to_contain_text("Staff marked the two questions as different")
    expect(tab.page.locator(":focus:not([aria-disabled])")).to_have_attribute(
        "aria-pressed", "true"
    )
    tab.wait_past_repeat_window()
    tab.page.keyboard.press("Enter")
    expect(tab.banner).to_contain_text("Already answered")


def test_a_masked_case_is_no_duplicate_unless_it_was_one_at_intake(tab, service):
    case = get_case(service, create_case(service, "masked"))
    masked_case = case | {"query": f"{MIGRAINE_QUERY} [name]", "verdict": "likely"}
    result = service.post("/similar-questions", json={"query": MIGRAINE_QUERY}).json()
    assert result["matches"][0]["duplicate"]
    tab.page.route("**/cases/masked", lambda route: route.fulfill(json=masked_case))
    tab.page.route("**/similar-questions", lambda route: route.fulfill(json=result))
    tab.open_case("masked")
    expect(tab.page.locator(".banner.warning")).to_contain_text("may differ in a masked word")


def test_two_users_share_a_pasted_case_and_cannot_overwrite_each_other(open_tab, service):
    first_tab, second_tab = open_tab(), open_tab()
    feedback_count = service.get("/info").json()["feedback"]
    for tab in (first_tab, second_tab):
        tab.paste_question("My migraines have become more frequent. What can prevent them?")
        expect(tab.case_status).to_have_text("Not in the queue")
    held_routes = second_tab.hold_requests("**/cases/*", "PUT")
    second_tab.press_shortcut("a")
    first_tab.page.get_by_role("searchbox").fill("d02")
    first_tab.get_button("Assign to Dr. Heron (fictional)").click()
    expect(first_tab.case_status).to_contain_text("Assigned to Dr. Heron")
    second_tab.wait_for_route(held_routes).continue_()
    expect(second_tab.alert).to_contain_text("Someone else changed this first")
    expect(second_tab.case_status).to_contain_text("Assigned to Dr. Heron")

    first_tab.page.reload()
    held_routes = first_tab.hold_requests("**/cases/*", "PATCH")
    first_tab.get_button("Unassign from Dr. Heron (fictional)").click()
    second_tab.page.get_by_role("searchbox").fill("d01")
    second_tab.get_button("Assign to Dr. Alder (fictional)").click()
    expect(second_tab.case_status).to_contain_text("Assigned to Dr. Alder")
    expect(second_tab.alert).to_have_count(0)
    first_tab.wait_for_route(held_routes).continue_()
    expect(first_tab.alert).to_contain_text("Someone else changed this first")
    assert [case["doctor_id"] for case in service.get("/cases").json()["cases"]] == ["d01"]
    assert service.get("/info").json()["feedback"] == feedback_count + 1

    second_tab.get_button("Unassign from Dr. Alder (fictional)").press("Enter")
    expect(second_tab.get_button("Assign to Dr. Alder (fictional)")).to_be_enabled()
    assert service.get("/info").json()["feedback"] == feedback_count


def test_text_that_is_pasted_after_its_case_has_closed_is_a_new_case(tab, service):
    for expected_status in ("Closed", "Waiting"):
        tab.paste_question("Is a cold shower good for a sprained wrist?")
        tab.get_button("Add to the queue").click()
        if expected_status == "Closed":
            tab.wait_past_repeat_window()
            tab.get_button("Close without an answer").click()
        expect(tab.case_status).to_have_text(expected_status)
    expect(tab.case).to_contain_text("This text was handled before")
    assert service.get("/cases").json()["total"] == 1


def test_a_doctor_who_is_set_away_leaves_an_open_case(tab, service):
    tab.open_case(create_case(service, "absence"))
    expect(get_doctor_row(tab, HEADACHE_DOCTOR_ID)).to_contain_text("Best fit")
    service.patch(f"/doctors/{HEADACHE_DOCTOR_ID}", json={"available": False})
    tab.poll_now()
    expect(get_doctor_row(tab, HEADACHE_DOCTOR_ID)).to_have_count(0)
    expect(tab.page.locator(".candidate")).to_have_count(5)


def test_return_dates_survive_redraws_and_are_validated_zoned_and_conditional(open_tab, service):
    tab = open_tab(timezone_id="Asia/Shanghai")
    tab.open_screen("doctors")
    rows = [get_doctor_row(tab, doctor_id) for doctor_id in ("d01", "d02")]
    date_inputs = [row.locator("input[type=date]") for row in rows]
    for day, (row, date_input) in enumerate(zip(rows, date_inputs, strict=True), 1):
        tab.get_button("Set away", row).click()
        for invalid_date in ("", "20277-03-01", "2020-03-01"):
            date_input.fill(invalid_date)
            date_input.press("Enter")
        date_input.fill(f"{NEXT_YEAR}-06-0{day}")
    assert list_absences(service) == {}
    date_inputs[0].press("Enter")
    expect(rows[0]).to_contain_text(f"until 1 Jun {NEXT_YEAR}, 00:00 GMT+8")
    for search, expected_count in (("nobody", 0), ("CARDIO", 3)):
        tab.page.get_by_role("searchbox").fill(search)
        expect(tab.page.locator(".doctor-row")).to_have_count(expected_count)
    expect(date_inputs[1]).to_have_value(f"{NEXT_YEAR}-06-02")

    colleague_time = f"{NEXT_YEAR}-09-01T00:00:00Z"
    service.patch("/doctors/d02", json={"away_until": colleague_time}).raise_for_status()
    tab.poll_now()
    expect(rows[1]).to_contain_text("until 1 Sep")
    date_inputs[1].press("Enter")
    expect(rows[1].get_by_role("alert")).to_contain_text("Someone else changed this first")
    assert list_absences(service) == {"d01": f"{NEXT_YEAR}-05-31T16:00:00Z", "d02": colleague_time}
    date_inputs[1].press("Enter")
    expect(rows[1]).to_contain_text("until 2 Jun")
    expect(tab.alert).to_have_count(0)

    tab.get_button("Change date", rows[0]).click()
    expect(date_inputs[0]).to_have_value(f"{NEXT_YEAR}-06-01")
    rows[0].get_by_text("No return date").click()
    tab.get_button("Save", rows[0]).click()
    expect(rows[0].locator(".availability")).to_have_text("AwayNo return date")


def test_a_double_click_acts_once(tab, service):
    case_id = create_case(service, "double-click")
    tab.open_case(case_id)
    assign_button = get_doctor_row(tab, HEADACHE_DOCTOR_ID).get_by_role("button")
    tab.double_click(assign_button, lambda: expect(assign_button).to_have_text("Unassign"))
    assert get_case(service, case_id)["doctor_id"] == HEADACHE_DOCTOR_ID
    source = tab.page.locator(".answer-card bdi", has_text="migraine")
    tab.double_click(tab.get_button("Retire"), lambda: expect(source).to_have_count(0))
    assert list_retired_ids(service) == ["migraine"]

    set_retired(service, "migraine", retired=False)
    for consultation_id in ("dose", "unseen"):  # Their rows have the same height.
        set_retired(service, consultation_id)
    tab.open_screen("retired")
    rows = tab.page.locator(".record-list li")
    expect(rows).to_have_count(2)
    tab.double_click(
        tab.get_button("Restore"), lambda: expect(rows).to_have_count(1), is_touch=True
    )
    assert list_retired_ids(service) == ["dose"]

    service.patch("/doctors/d01", json={"available": False})
    tab.open_screen("doctors")
    row = get_doctor_row(tab, "d01")
    tab.double_click(
        tab.get_button("Set available"), lambda: expect(row).not_to_contain_text("Away")
    )
    assert list_absences(service) == {}
    expect(tab.page.locator(".absence-form")).to_have_count(0)


def test_messages_about_a_cut_network_end_when_it_returns(tab, service):
    tab.open_case(create_case(service, "offline"))
    create_case(service, "after-offline")
    tab.poll_now()
    expect(tab.get_shortcut_control("a")).to_be_visible()
    expect(tab.get_shortcut_control("n")).to_be_visible()
    held_routes = tab.hold_requests("**/cases/*", "PATCH")
    tab.press_shortcut("a")
    tab.press_shortcut("n")  # It must not leave the case, because the write fails.
    tab.page.context.set_offline(True)
    tab.wait_for_route(held_routes).abort()
    tab.poll_now()
    expect(tab.page.get_by_role("banner")).to_contain_text("may be out of date")
    expect(tab.page.locator(".action-bar")).to_contain_text("can’t be reached")
    expect(tab.banner).to_have_count(0)

    tab.page.context.set_offline(False)
    expect(tab.banner).to_contain_text("Already answered")
    tab.press_shortcut("a")
    tab.wait_for_route(held_routes).continue_()
    expect(tab.case_status).to_contain_text("Assigned to")
    expect(tab.alert).to_have_count(0)
    assert get_case(service, "offline")["doctor_id"] == HEADACHE_DOCTOR_ID


def test_retired_answers_are_paged_and_searched(tab, service, deployment):
    for row in deployment.consultations[:11]:
        set_retired(service, row["consultation_id"])
    tab.open_screen("retired")
    rows = tab.page.locator(".record-list li")
    tab.get_button("Next page").click()
    expect(rows).to_contain_text([deployment.consultations[0]["question"]])
    tab.get_button("Restore").click()
    expect(rows).to_have_count(10)
    tab.page.get_by_role("searchbox").fill(deployment.consultations[1]["question"].upper())
    expect(rows).to_have_count(1)


def test_the_report_is_plotted_by_day(tab, service):
    create_case(service, "reported")
    report = service.get("/reports/triage").json()
    tab.open_screen("reports")
    expect(tab.page.locator(".key-figures dd").first).to_have_text(str(report["cases"]))
    expect(tab.page.locator(".chart-column")).to_have_count(7)
    expect(tab.page.locator(".chart .series.waiting")).to_be_visible()
    assert sum(map(int, tab.page.locator(".chart-value").all_text_contents())) == report["cases"]
    tab.get_button("30 days").click()
    expect(tab.page.locator(".chart-column")).to_have_count(30)


def test_status_explains_a_refused_build_a_rollback_and_a_missing_store(tab, service):
    info = service.get("/info").json()
    newer_version = f"{datetime.now(UTC) + timedelta(hours=1):%Y%m%dT%H%M%SZ}-0"
    faults = {
        "last_build": info["last_build"] | {"outcome": "refused", "reason": "too few doctors"},
        "rolled_back_versions": [newer_version],
        "failing_tasks": ["store"],
    }
    tab.page.route("**/info", lambda route: route.fulfill(json=info | faults))
    tab.open_screen("status")
    tab.poll_now()
    notices = tab.page.locator(".notice")
    expected_texts = ["store can’t be reached", "refused: too few doctors", newer_version]
    expect(notices).to_contain_text(expected_texts)
    tab.page.unroute("**/info")
    tab.poll_now()
    expect(notices).to_have_count(0)


def test_markup_is_rendered_as_text(tab):
    def insert_markup(route):
        body = route.fetch().text().replace(MARKUP_PLACEHOLDER, json.dumps(MARKUP)[1:-1])
        route.fulfill(body=body, content_type="application/json")

    tab.page.route(re.compile("/(similar-questions|consultations/.*|doctors)$"), insert_markup)
    tab.paste_question(f"Why is my knee stiff? {MARKUP}")
    tab.page.get_by_text("Dialogue", exact=True).click()
    for selector in (".question", ".matched-question", ".answer", ".turn"):
        expect(tab.page.locator(selector)).to_contain_text(MARKUP)
    expect(tab.page.locator(".doctor-picker")).to_contain_text(f"{MARKUP} · {MARKUP}")
    assert tab.page.locator("main :is(img, script, b)").count() == 0
    assert tab.page.evaluate("window.hacked") is None
    tab.page.unroute_all(behavior="ignoreErrors")


def test_a_blank_or_overlong_question_is_refused(tab):
    for query, expected_error in {"  ": "Paste a question", "x" * 10_001: "over 10,000"}.items():
        tab.paste_question(query)
        expect(tab.alert).to_contain_text(expected_error)


def test_a_chinese_forum_fits_a_narrow_window(open_tab, service):
    create_case(service, "中文", CHINESE_QUERY)
    set_retired(service, "unseen")
    tab = open_tab(locale="zh-CN", viewport={"width": 380, "height": 780})
    expect(tab.page.locator("html")).to_have_attribute("lang", "zh-CN")
    tab.page.get_by_text(CHINESE_QUERY).click()
    for selector in (".question", ".banner", ".answer", ".candidate strong", ".action-bar"):
        expect(tab.page.locator(selector).first).to_be_in_viewport(ratio=0.99)
    tab.page.get_by_label("搜索全部医生").fill("儿科")
    tab.get_button("分配给 王医生").click()
    expect(tab.case_status).to_have_text("已分配给 王医生")

    tab.page.evaluate("document.documentElement.style.fontSize = '150%'")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 380
    for name, selector in SCREEN_SELECTORS.items():
        tab.open_screen(name)
        expect(tab.page.locator(selector).first).to_be_visible()
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 380, name


def test_both_languages_have_every_message(open_tab):
    english_keys, chinese_keys = open_tab(key=None).page.evaluate(
        """() => {
            const listKeys = (value, path) => typeof value === "object"
                ? Object.keys(value).flatMap((key) => listKeys(value[key], `${path}.${key}`))
                : [path];
            return Promise.all(["en", "zh"].map(async (name) =>
                listKeys((await import(`/assets/console/locales/${name}.js`)).default, "")));
        }"""
    )
    assert english_keys == chinese_keys
    assert {f".cautions.{name}" for name in get_args(Caution)} <= set(english_keys)
    assert {f".urgentReasons.{name}" for name in get_args(UrgentReason)} <= set(english_keys)


@pytest.mark.parametrize(
    ("color_scheme", "screen_names"), [("light", list(SCREEN_SELECTORS)), ("dark", [])]
)
def test_axe_finds_no_violation(open_tab, service, deployment, color_scheme, screen_names):
    for index, query in enumerate([MIGRAINE_QUERY, UNSEEN_QUERY, URGENT_QUERY]):
        create_case(service, f"axe-{color_scheme}-{index}", query)
    set_retired(service, "chinese")
    tab = open_tab(key=None, color_scheme=color_scheme)

    def check_accessibility(selector):
        expect(tab.page.locator(selector).first).to_be_visible()
        results = Axe().run(tab.page)
        assert not results.violations_count, results.generate_report()

    check_accessibility("form")
    tab.sign_in(deployment.staff_key)
    tab.open_case(f"axe-{color_scheme}-0")
    check_accessibility(".case-columns:has(.answer):has(.candidate)")
    for name in screen_names:
        tab.open_screen(name)
        if name == "doctors":
            tab.page.get_by_role("searchbox").fill("cardio")
            tab.get_button("Set away").click()
        check_accessibility(SCREEN_SELECTORS[name])


def test_the_page_has_a_content_security_policy(service):
    assert "default-src 'self'" in service.get("/").headers["Content-Security-Policy"]


def test_the_api_docs_make_no_cross_origin_request(open_tab, service):
    page = open_tab(key=None).page
    page.goto(f"{service.base_url}/docs")
    expect(page.get_by_text("/similar-questions")).to_be_visible()
