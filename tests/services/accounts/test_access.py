"""These walk the route table, so a new route is covered as soon as it is declared."""

import importlib
import uuid

import pytest

from runlane_core.records.accounts import RequestBudget
from runlane_functions import catalog
from runlane_functions.routes.table import ROUTES
from tests.support.api import Api
from tests.support.tenant import Tenant
from tests.support.world import PASSWORD

ROLES = ["viewer", "producer", "worker", "member", "admin", "owner"]
GUARDED = [route for route in ROUTES if route.role]
WITH_IDS = [route for route in GUARDED if "_id}" in route.path]

# The contract, said apart from the table. What isn't here takes `viewer` to read, or else `member`.
LEAST_ROLES = {
    "viewer": "change_password log_out preview_cron export_jobs",
    "producer": """submit_job submit_job_for_ids submit_jobs submit_jobs_for_ids send_event
        match_event send_signal""",
    "worker": """claim_jobs heartbeat complete_job complete_jobs register_worker retire_worker
        acquire_lock extend_lock release_lock create_project create_queue create_schedule
        change_schedule declare_tasks begin_release create_queue_by_project_name
        record_steps record_sleep receive_signal start_children collect_children""",
    "admin": """add_user list_users change_user remove_user create_api_key list_api_keys
        revoke_api_key delete_project delete_queue rotate_secret create_trigger delete_trigger
        recount_queue
        list_stray_events get_stray_event replay_stray_event discard_stray_event run_tick
        run_reaper""",
}


def least_role(route):
    named = (
        role
        for role, names in LEAST_ROLES.items()
        if route.endpoint.__name__.removesuffix("_by_path") in names.split()
    )
    return next(named, "viewer" if route.method == "GET" else "member")


def stored(world):
    return [record for record in world.records() if not isinstance(record, RequestBudget)]


def refusal(response):
    return response.status_code, response.json()["error"]["message"]


def test_the_only_api_routes_without_a_token_are_registration_and_login():
    public = {route.path for route in ROUTES if not route.role and route.path.startswith("/api")}
    assert public == {"/api/auth/register", "/api/auth/login"}


@pytest.mark.parametrize("token", [None, "nonsense", "rl_" + "0" * 64 + "_" + "0" * 48])
def test_every_route_asks_for_a_token_before_it_reads_the_body(world, tenant, token):
    nobody = Api(world.http, token)
    for route in GUARDED:
        error = nobody.error(route.method, tenant.path(route), b"{not json")
        assert (error["status"], error["code"]) == (401, "UNAUTHORIZED"), route.key


def test_another_organizations_id_answers_exactly_as_an_unknown_one(world, tenant):
    stranger = world.register()
    before = stored(world)
    for route in WITH_IDS:
        unknown = route.path.format_map({name: uuid.uuid4() for name in tenant.ids})
        expected = refusal(stranger.request(route.method, unknown, tenant.body(route)))
        assert refusal(tenant.request(route, by=stranger)) == expected, route.key
        assert expected[0] == 404, route.key
    assert stored(world) == before


def test_no_listing_shows_another_organizations_ids(world, tenant):
    stranger = Tenant(world, world.register())
    secrets = [value for name, value in tenant.ids.items() if name.endswith("_id")]
    for route in GUARDED:
        if route.method == "GET":
            response = stranger.request(route)
            assert response.status_code == 200, route.key
            assert not [each for each in secrets if each in response.text], route.key


@pytest.mark.parametrize("role", ROLES[:4])
def test_too_small_a_role_is_forbidden_and_changes_nothing(world, tenant, role):
    caller = tenant.api.with_key(role)
    before = stored(world)
    for route in GUARDED:
        if ROLES.index(role) < ROLES.index(least_role(route)):
            assert tenant.request(route, by=caller).status_code == 403, route.key
    assert stored(world) == before


def test_the_least_role_can_send_each_routes_documented_example(tenant):
    callers = {role: tenant.api.with_key(role) for role in ROLES}
    callers["viewer"] = tenant.api  # Only a user has a password. Its viewer is in test_accounts.
    viewer = tenant.api.with_key("viewer")
    conflicts = set()
    # Deletions come last and from the leaves up, and the new password ends the login.
    last = [route for route in reversed(GUARDED) if route.method == "DELETE"]
    for route in [route for route in GUARDED if route not in last] + last:
        is_reading = route.method == "GET" and least_role(route) == "viewer"
        response = tenant.request(route, by=viewer if is_reading else callers[least_role(route)])
        if route.endpoint.__name__ == "log_out":
            login = {"email": tenant.api.user["email"], "password": PASSWORD}
            tenant.api.token = tenant.api.post("auth/login", login)["token"]
        if route.endpoint.__name__ == "change_password":
            tenant.api.token = response.json()["token"]
        if response.status_code == 409:
            conflicts.add(route.endpoint.__name__)
        else:
            assert response.status_code == route.status, (route.key, response.text)
    assert {name.removesuffix("_by_path") for name in conflicts} <= {
        "retry_job",
        "complete_job",
        "wake_job",
        "record_steps",
        "record_sleep",
        "receive_signal",
        "start_children",
        "collect_children",
        "extend_lock",
        "release_lock",
        "replay_stray_event",
    }


def test_a_key_for_one_project_finds_nothing_in_another(world, tenant):
    own = tenant.api.queue()
    limited = tenant.api.with_key("owner", project_id=own.project_id)
    before = stored(world)
    for route in WITH_IDS:
        status = tenant.request(route, by=limited).status_code
        assert status == (403 if route.whole_organization else 404), route.key
    assert stored(world) == before

    hidden = [value for name, value in tenant.ids.items() if name.endswith("_id")]
    for route in GUARDED:
        if route.method == "GET" and route not in WITH_IDS:
            text = tenant.request(route, by=limited).text
            assert not [each for each in hidden if each in text], route.key
    assert limited.get("dashboard/overview")["total_queues"] == 1
    assert limited.post(f"{own.path}/jobs", {})[0]["status"] == "queued"


def test_a_key_for_one_project_cannot_widen_its_own_reach(api, queue):
    limited = api.with_key("owner", project_id=queue.project_id)
    for path, body in {
        "api-keys": {"name": "wider", "role": "viewer"},
        "users": {"email": "b@example.com", "password": "long enough"},
        "projects": {"name": "another"},
        "events": {"source": "shop", "detail-type": "x"},
        f"{queue.path}/triggers": {"event_pattern": {"source": ["runlane"]}},
    }.items():
        assert limited.error("POST", path, body)["status"] == 403, path


@pytest.mark.parametrize("outsider", ["organization", "project"])
def test_ids_inside_bodies_are_sealed_too(world, tenant, outsider):
    owner = world.register() if outsider == "organization" else tenant.api
    own = owner.queue()
    caller = owner.with_key("admin", project_id=own.project_id if owner is tenant.api else None)
    own.submit()
    job = own.claim_one()
    lease, theirs = {"lease_token": job["lease_token"]}, tenant.queue.id
    templates = [{"reply_to": theirs}, {"on_complete": {"on_complete": {"queue_id": theirs}}}]
    requests = [
        ("claim", {"queue_ids": [own.id, theirs]}),
        ("claim", {"queue_ids": [own.id], "worker_id": tenant.ids["worker_id"]}),
        ("heartbeat", {"worker_id": tenant.ids["worker_id"]}),
        (f"jobs/{job['id']}/complete", {**lease, "publish": [{"queue_id": theirs}]}),
    ]
    if outsider == "organization":
        policy = {"retry_policy_id": tenant.policy_id}
        templates.append(policy)
        requests += [
            (f"projects/{own.project_id}/queues", {"name": "q", **policy}),
            ("api-keys", {"name": "k", "role": "viewer", "project_id": tenant.ids["project_id"]}),
            *((f"{own.path}/triggers", {"event_pattern": {"a": [1]}, **t}) for t in templates),
        ]
        assert caller.error("PATCH", own.path, policy)["status"] == 404
    for template in templates:
        requests += [
            (f"{own.path}/jobs", template),
            (f"{own.path}/jobs", {"items": [{}, template]}),
            (f"{own.path}/jobs/bulk", {"items": [{}, template]}),
            (f"{own.path}/scheduled-jobs", {"cron_expression": "@daily", **template}),
        ]
    before = stored(world)

    for path, body in requests:
        assert caller.error("POST", path, body)["status"] == 404, (path, body)
    stolen = {"job_id": tenant.job["id"], "lease_token": tenant.job["lease_token"]}
    assert caller.post("heartbeat", {"leases": [stolen]}) == {
        "lost": [tenant.job["id"]],
        "lost_tokens": [stolen["lease_token"]],
    }
    assert caller.post("complete", {"items": [stolen]})["items"][0]["error"]["code"] == "NOT_FOUND"
    assert stored(world) == before


def test_a_cursor_or_a_position_is_good_only_where_it_came_from(world, tenant):
    cursor = tenant.api.get(f"{tenant.queue.path}/jobs", limit=1)["next_cursor"]
    for api in (world.register(), tenant.api):
        other = api.queue()
        assert api.error("GET", f"{other.path}/jobs", cursor=cursor)["status"] == 400
        assert api.error("POST", f"{other.path}/jobs/cancel", {"cursor": cursor})["status"] == 400
        assert api.error("GET", f"{other.path}/dlq", before=tenant.ids["entry_id"])["status"] == 404


def test_a_claim_id_and_a_locks_name_mean_nothing_to_another_organization(world, api, queue):
    queue.submit()
    queue.claim(claim_id="same")
    api.post("locks/nightly/acquire")
    stranger = world.register()
    assert stranger.queue().claim(claim_id="same") == []
    assert stranger.get("locks") == []
    assert stranger.post("locks/nightly/acquire")["state"] == "acquired"


def test_each_route_is_served_by_the_function_that_the_catalog_sends_it_to():
    served = []
    for function in catalog.FUNCTIONS:
        if function.routes:
            routes = importlib.import_module(function.module).build.keywords["routes"]
            served += [route.key for route in routes]
            if function is not catalog.API:
                assert {route.key for route in routes} == set(function.routes)
    assert sorted(served) == sorted({route.key for route in ROUTES})


@pytest.mark.settings(TRUSTED_ORG_IDS="somebody-else")
def test_open_registration_keeps_what_is_shared_from_untrusted_organizations(api, queue):
    for method, path, body in [
        ("POST", "tick", None),
        ("POST", "reap", None),
        ("POST", "events", {"source": "shop", "detail-type": "x"}),
        ("GET", "stray-events", None),
        ("POST", f"{queue.path}/triggers", {"event_pattern": {"source": ["shop"]}}),
        ("PATCH", queue.path, {"emit_events": True}),
        ("PATCH", queue.path, {"target": {"function": "billing"}}),
    ]:
        error = api.error(method, path, body)
        assert error["status"] == 403, path
        assert "TRUSTED_ORG_IDS" in error["message"]
