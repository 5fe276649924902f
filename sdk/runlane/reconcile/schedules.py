"""The changes that an app's schedules need."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from runlane.app import App, Schedule
from runlane.enqueueing.options import to_fields
from runlane.errors import Conflict, NotFound, RunlaneError
from runlane.reconcile import tasks
from runlane.reconcile.changes import Change, differences, manager_of
from runlane_core.models import defaults
from runlane_core.models.queues import QueueInfo
from runlane_core.models.releases import Release
from runlane_core.models.schedules import ScheduleChange


def changes(app: App, release: Release | None = None) -> Iterator[Change]:
    find_queue = cache(app.resolver.find_queue)
    for schedule in app.schedules.values():
        try:
            queue = find_queue(schedule.draft().queue)
            if change := _schedule_change(app, schedule, queue, release):
                yield change
        except RunlaneError as error:
            raise error.at(f"the schedule {schedule.name!r}") from None


def _schedule_change(
    app: App, schedule: Schedule, queue: QueueInfo | None, release: Release | None
) -> Change | None:
    client, name = app.client, schedule.name
    found = client.list_schedules(queue.id, name=name) if queue else []
    if not found:
        _check_timing(app, schedule)
        create = partial(_create_schedule, app, schedule, release)
        return Change("create", "schedule", name, schedule.expression, create)
    if found[0].managed_by != manager_of(app):
        return Change("skip", "schedule", name, "one of that name exists, and isn't this app's")
    current = client.get_schedule(found[0].id) if found[0].truncated else found[0]
    wanted = dict.fromkeys(ScheduleChange.model_fields) | _schedule_fields(app, schedule)
    if differing := differences(current, wanted, defaults.SCHEDULE):
        _check_timing(app, schedule)
        wanted["release"] = release
        update = partial(client.change_schedule, current.id, **wanted)
        return Change("update", "schedule", name, differing, update)
    return None


def deletions(app: App) -> Iterator[Change]:
    client, project_id = app.client, app.resolver.find_project()
    declared = {(app.full_name(each.draft().queue), name) for name, each in app.schedules.items()}
    for queue in client.list_queues(project_id) if project_id else ():
        for schedule in client.list_schedules(queue.id):
            name = str(schedule.name)
            if schedule.managed_by != manager_of(app) or (queue.name, name) in declared:
                continue
            if other := tasks.other_owner(app, queue.id, schedule.task):
                yield Change("skip", "schedule", name, f"its task belongs to {other}")
            else:
                delete = partial(_delete_schedule, app, schedule.id)
                yield Change("delete", "schedule", name, f"in {queue.name}", delete)


def _create_schedule(app: App, schedule: Schedule, release: Release | None) -> None:
    queue_id = app.resolver.queue_id(schedule.draft().queue)
    try:
        app.client.create_schedule(queue_id, **_schedule_fields(app, schedule), release=release)
    except Conflict:
        # A worker that started at the same moment may have made it.
        if not app.client.list_schedules(queue_id, name=schedule.name):
            raise


def _delete_schedule(app: App, schedule_id: str) -> None:
    with suppress(NotFound):
        app.client.delete_schedule(schedule_id)


def _check_timing(app: App, schedule: Schedule) -> None:
    """A bad expression stops the sync before it has changed anything, and shows in a dry run."""
    timezone = schedule.rules.get("timezone", defaults.TIMEZONE)
    app.client.preview_cron(cron_expression=schedule.expression, timezone=timezone, count=1)


def _schedule_fields(app: App, schedule: Schedule) -> dict[str, Any]:
    fields = schedule.draft().fields()
    fields["payload_template"] = fields.pop("payload")
    own = {
        "name": schedule.name,
        "cron_expression": schedule.expression,
        "managed_by": manager_of(app),
    }
    return fields | to_fields(schedule.rules, app.resolver) | own
