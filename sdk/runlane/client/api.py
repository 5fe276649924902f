"""Every method of the two clients. Ids go by position and fields by name."""

from types import NoneType
from typing import Any

from runlane.client import compound
from runlane.client.methods import (
    Listing,
    Method,
    no_fields,
    paged,
    route,
    route_by_id,
    route_by_name,
)
from runlane_core.models import (
    accounts,
    base,
    dashboard,
    dlq,
    events,
    flows,
    jobs,
    limits,
    locks,
    projects,
    queues,
    releases,
    schedules,
    steps,
    submissions,
    task_figures,
    tasks,
    workers,
)


def _next_cursor(page: Any) -> dict[str, Any] | None:
    return {"cursor": page.next_cursor} if page.next_cursor else None


def _next_jobs(page: jobs.JobPage) -> dict[str, Any] | None:
    """Whoever reads past a full page likely wants them all, and large pages are quicker."""
    position = _next_cursor(page)
    is_full = len(page.items) >= limits.MAX_PAGE
    return position | {"limit": limits.MAX_JOB_PAGE} if position and is_full else position


def _before_last(letters: list[dlq.DeadLetterInfo]) -> dict[str, Any] | None:
    return {"before": letters[-1].id} if letters else None


def _jobs_in(page: jobs.JobPage) -> list[jobs.JobInfo]:
    return page.items


def _letters_in(page: list[dlq.DeadLetterInfo]) -> list[dlq.DeadLetterInfo]:
    return page


def _groups_in(page: dlq.DeadLetterGroups) -> list[dlq.DeadLetterGroup]:
    return page.items


def _next_position(page: steps.StepPage) -> dict[str, Any] | None:
    return {"position": page.next_position} if page.next_position else None


def _entries_in(page: steps.StepPage) -> list[steps.StepEntryInfo]:
    return page.items


def _count_in(result: dlq.BulkResult) -> list[int]:
    return [result.count]


class Api:
    # Accounts
    register = route("POST /api/auth/register", accounts.Session, accounts.Registration)
    log_in = route("POST /api/auth/login", accounts.Session, accounts.Login, repeatable=True)
    log_out = route("POST /api/auth/logout", NoneType, no_fields, repeatable=True)
    identify = route("GET /api/me", accounts.Identity, no_fields)
    change_password = route("POST /api/me/password", accounts.Session, accounts.PasswordChange)
    add_user = route("POST /api/users", accounts.UserInfo, accounts.NewUser)
    list_users = route("GET /api/users", list[accounts.UserInfo], no_fields)
    change_user = route_by_id("PATCH /api/users/{}", accounts.UserInfo, accounts.UserChange)
    remove_user = route_by_id("DELETE /api/users/{}", NoneType, no_fields)
    create_api_key = route("POST /api/api-keys", accounts.ApiKeyInfo, accounts.NewApiKey)
    list_api_keys = route("GET /api/api-keys", list[accounts.ApiKeyInfo], no_fields)
    revoke_api_key = route_by_id("DELETE /api/api-keys/{}", NoneType, no_fields)

    # Projects, flows and retry policies
    create_project = route("POST /api/projects", projects.ProjectInfo, projects.NewProject)
    list_projects = route("GET /api/projects", list[projects.ProjectInfo], projects.NameFilter)
    get_project = route_by_id("GET /api/projects/{}", projects.ProjectInfo, no_fields)
    delete_project = route_by_id("DELETE /api/projects/{}", NoneType, no_fields)
    push_flows = route_by_id("PUT /api/projects/{}/flows", flows.RegistriesInfo, flows.Registries)
    get_flows = route_by_id("GET /api/projects/{}/flows", flows.RegistriesInfo, no_fields)
    create_retry_policy = route(
        "POST /api/retry-policies", projects.RetryPolicyInfo, projects.NewRetryPolicy
    )
    list_retry_policies = route(
        "GET /api/retry-policies", list[projects.RetryPolicyInfo], no_fields
    )

    # Queues
    create_queue = route_by_id("POST /api/projects/{}/queues", queues.QueueInfo, queues.NewQueue)
    create_queue_by_project_name = route(
        "POST /api/queues", queues.QueueInfo, queues.NewQueueInProject
    )
    list_queues = route_by_id(
        "GET /api/projects/{}/queues", list[queues.QueueInfo], projects.NameFilter
    )
    get_queue = route_by_id("GET /api/queues/{}", queues.QueueInfo, no_fields)
    change_queue = route_by_id("PATCH /api/queues/{}", queues.QueueInfo, queues.QueueChange)
    delete_queue = route_by_id("DELETE /api/queues/{}", NoneType, no_fields)
    pause_queue = route_by_id(
        "POST /api/queues/{}/pause", queues.QueueInfo, queues.Pause, repeatable=True
    )
    resume_queue = route_by_id(
        "POST /api/queues/{}/resume", queues.QueueInfo, no_fields, repeatable=True
    )
    recount_queue = route_by_id("POST /api/queues/{}/recount", queues.QueueStats, no_fields)
    rotate_secret = route_by_id("POST /api/queues/{}/rotate-secret", queues.QueueInfo, no_fields)
    get_queue_stats = route_by_id("GET /api/queues/{}/stats", queues.QueueStats, no_fields)

    # Tasks
    declare_tasks = route_by_id(
        "PUT /api/queues/{}/tasks", list[tasks.TaskInfo], tasks.TaskDeclarations
    )
    list_tasks = route_by_id(
        "GET /api/queues/{}/tasks", list[task_figures.TaskSummary], task_figures.WindowChoice
    )
    get_task_history = route_by_id(
        "GET /api/queues/{}/tasks/history",
        list[task_figures.PeriodFigures],
        task_figures.TaskHistoryFilter,
    )
    begin_release = route_by_id(
        "POST /api/projects/{}/releases", releases.ReleaseInfo, releases.NewRelease, repeatable=True
    )

    # Jobs. The bulk iterators yield how many jobs each request took.
    submit = route_by_id(
        "POST /api/queues/{}/jobs",
        list[jobs.JobInfo],
        submissions.Submission,
        repeat_key="idempotency_key",
    )
    submit_for_ids = route_by_id(
        "POST /api/queues/{}/jobs/ids",
        list[submissions.SubmittedJob],
        submissions.Submission,
        repeat_key="idempotency_key",
    )
    submit_bulk = Method(compound.submit_bulk)
    submit_many = Listing(compound.submit_many)
    submit_many_for_ids = Listing(compound.submit_many_for_ids)
    list_jobs = route_by_id("GET /api/queues/{}/jobs", jobs.JobPage, jobs.JobFilter)
    iter_jobs = paged(list_jobs, _jobs_in, _next_jobs, limit=limits.MAX_PAGE)
    search_jobs = route_by_id("GET /api/projects/{}/jobs", jobs.JobPage, jobs.JobFilter)
    iter_search_jobs = paged(search_jobs, _jobs_in, _next_jobs, limit=limits.MAX_PAGE)
    get_job = route_by_id("GET /api/jobs/{}", jobs.JobDetail, jobs.JobWait)
    export_jobs = route(
        "POST /api/jobs/export", jobs.ExportedJobs, jobs.ExportRequest, repeatable=True
    )
    wait_for_job = Method(compound.wait_for_job)
    get_logs = route_by_id("GET /api/executions/{}/logs", list[jobs.LogLineInfo], no_fields)
    get_batch = route_by_id("GET /api/batches/{}", jobs.BatchInfo, no_fields)
    wait_for_batch = Method(compound.wait_for_batch)
    retry_job = route_by_id("POST /api/jobs/{}/retry", jobs.JobInfo, jobs.Retry)
    cancel_job = route_by_id("POST /api/jobs/{}/cancel", jobs.JobInfo, no_fields)
    cancel_jobs = route_by_id("POST /api/queues/{}/jobs/cancel", dlq.BulkResult, dlq.Selection)
    iter_cancel_jobs = paged(cancel_jobs, _count_in, _next_cursor)

    # Durable steps
    list_steps = route_by_id("GET /api/jobs/{}/steps", steps.StepPage, steps.StepPosition)
    iter_steps = paged(list_steps, _entries_in, _next_position)
    list_children = route_by_id("GET /api/jobs/{}/children", list[jobs.JobInfo], steps.ChildRange)
    record_steps = route_by_id(
        "POST /api/jobs/{}/steps", steps.StepPage, steps.StepResults, repeatable=True
    )
    record_sleep = route_by_id(
        "POST /api/jobs/{}/steps/sleep", steps.StepPage, steps.Sleep, repeatable=True
    )
    receive_signal = route_by_id(
        "POST /api/jobs/{}/steps/receive", steps.StepPage, steps.Receive, repeatable=True
    )
    start_children = route_by_id(
        "POST /api/jobs/{}/steps/start", steps.StepPage, steps.StartChildren, repeatable=True
    )
    collect_children = route_by_id(
        "POST /api/jobs/{}/steps/collect", steps.StepPage, steps.CollectChildren, repeatable=True
    )
    wake_job = route_by_id("POST /api/jobs/{}/wake", jobs.JobInfo, steps.Wake)
    send_signal = route_by_id(
        "POST /api/projects/{}/signals",
        steps.SignalInfo,
        steps.NewSignal,
        repeat_key="idempotency_key",
    )

    # Dead letters
    list_dead_letters = route_by_id(
        "GET /api/queues/{}/dlq", list[dlq.DeadLetterInfo], dlq.DeadLetterFilter
    )
    iter_dead_letters = paged(list_dead_letters, _letters_in, _before_last, limit=limits.MAX_PAGE)
    group_dead_jobs = route_by_id(
        "GET /api/queues/{}/dlq/groups", dlq.DeadLetterGroups, dlq.GroupFilter
    )
    iter_dead_groups = paged(group_dead_jobs, _groups_in, _next_cursor)
    replay_dead_letter = route_by_id("POST /api/dlq/{}/replay", jobs.JobInfo, no_fields)
    replay_dead_jobs = route_by_id("POST /api/queues/{}/dlq/replay", dlq.BulkResult, dlq.Selection)
    iter_replay_dead_jobs = paged(replay_dead_jobs, _count_in, _next_cursor)
    discard_dead_jobs = route_by_id(
        "POST /api/queues/{}/dlq/discard", dlq.BulkResult, dlq.Selection
    )
    iter_discard_dead_jobs = paged(discard_dead_jobs, _count_in, _next_cursor)

    # Workers
    register_worker = route("POST /api/workers", workers.WorkerInfo, workers.NewWorker)
    list_workers = route("GET /api/workers", list[workers.WorkerInfo], no_fields)
    list_heartbeats = route_by_id(
        "GET /api/workers/{}/heartbeats", list[workers.HeartbeatInfo], no_fields
    )
    retire_worker = route_by_id("DELETE /api/workers/{}", NoneType, no_fields)
    claim = route(
        "POST /api/claim", workers.ClaimResult, workers.ClaimRequest, repeat_key="claim_id"
    )
    heartbeat = route(
        "POST /api/heartbeat", workers.HeartbeatResult, workers.Heartbeat, repeatable=True
    )
    complete_job = route_by_id(
        "POST /api/jobs/{}/complete", jobs.JobInfo, workers.Completion, repeatable=True
    )
    complete_jobs = route(
        "POST /api/complete", workers.CompletionResults, workers.Completions, repeatable=True
    )

    # Schedules
    create_schedule = route_by_id(
        "POST /api/queues/{}/scheduled-jobs",
        schedules.ScheduleInfo,
        schedules.NewSchedule,
        repeat_key="idempotency_key",
    )
    list_schedules = route_by_id(
        "GET /api/queues/{}/scheduled-jobs", list[schedules.ScheduleInfo], schedules.ScheduleFilter
    )
    get_schedule = route_by_id("GET /api/scheduled-jobs/{}", schedules.ScheduleInfo, no_fields)
    change_schedule = route_by_id(
        "PATCH /api/scheduled-jobs/{}", schedules.ScheduleInfo, schedules.ScheduleChange
    )
    delete_schedule = route_by_id("DELETE /api/scheduled-jobs/{}", NoneType, no_fields)
    pause_schedule = route_by_id(
        "POST /api/scheduled-jobs/{}/pause", schedules.ScheduleInfo, no_fields, repeatable=True
    )
    resume_schedule = route_by_id(
        "POST /api/scheduled-jobs/{}/resume", schedules.ScheduleInfo, no_fields, repeatable=True
    )
    run_schedule = route_by_id(
        "POST /api/scheduled-jobs/{}/run",
        jobs.JobInfo,
        schedules.ScheduleRun,
        repeat_key="idempotency_key",
    )
    backfill_schedule = route_by_id(
        "POST /api/scheduled-jobs/{}/backfill",
        schedules.BackfillResult,
        schedules.Backfill,
        repeatable=True,
    )
    preview_cron = route(
        "POST /api/cron/preview", schedules.CronPreview, schedules.CronQuestion, repeatable=True
    )

    # Events
    create_trigger = route_by_id(
        "POST /api/queues/{}/triggers",
        events.TriggerInfo,
        events.NewTrigger,
        repeat_key="idempotency_key",
    )
    list_triggers = route_by_id("GET /api/queues/{}/triggers", list[events.TriggerInfo], no_fields)
    delete_trigger = route_by_id("DELETE /api/triggers/{}", NoneType, no_fields)
    send_event = Method(compound.send_event)
    match_event = Method(compound.match_event)
    list_stray_events = route("GET /api/stray-events", list[events.StrayEventInfo], no_fields)
    get_stray_event = route_by_id("GET /api/stray-events/{}", events.StrayEventInfo, no_fields)
    replay_stray_event = route_by_id("POST /api/stray-events/{}/replay", NoneType, no_fields)
    discard_stray_event = route_by_id("DELETE /api/stray-events/{}", NoneType, no_fields)

    # Locks, by name
    acquire_lock = route_by_name(
        "POST /api/locks/acquire",
        locks.LockResult,
        locks.LockRequest,
        locks.NamedLockRequest,
        repeat_key="acquire_id",
    )
    extend_lock = route_by_name(
        "POST /api/locks/heartbeat",
        locks.LockResult,
        locks.LockLease,
        locks.NamedLockLease,
        repeatable=True,
    )
    release_lock = route_by_name(
        "POST /api/locks/release",
        locks.LockInfo,
        locks.LockRelease,
        locks.NamedLockRelease,
        repeatable=True,
    )
    list_locks = route("GET /api/locks", list[locks.LockInfo], no_fields)
    force_lock = route_by_name(
        "POST /api/locks/free", NoneType, locks.LockToFree, locks.NamedLockToFree, repeatable=True
    )

    # The organization, and the system
    get_overview = route("GET /api/dashboard/overview", dashboard.Overview, no_fields)
    list_recent_jobs = route(
        "GET /api/dashboard/recent-jobs", list[dashboard.RecentJob], dashboard.RecentJobFilter
    )
    get_throughput = route("GET /api/dashboard/throughput", list[dashboard.HourTotals], no_fields)
    summarize_queues = route("GET /api/dashboard/queues", list[dashboard.QueueSummary], no_fields)
    list_all_schedules = route(
        "GET /api/dashboard/schedules", list[dashboard.ScheduleSummary], schedules.SchedulePage
    )
    list_all_triggers = route("GET /api/dashboard/triggers", list[events.TriggerInfo], no_fields)
    check_readiness = route("GET /readyz", base.Readiness, no_fields)
    run_tick = route("POST /api/tick", dashboard.TickReport, no_fields, repeatable=True)
    run_reaper = route("POST /api/reap", dashboard.ReapReport, no_fields, repeatable=True)
