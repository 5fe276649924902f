"""The features. Making a case prepares its data, and each method is one interface's way."""

import random
import tempfile
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.interfaces.scene import jobs, payload
from runlane import App
from runlane_core.models.limits import MAX_JOB_PAGE, MAX_STEP_RESULTS
from runlane_core.stores.aws import chunks
from tests.functions.dashboard.browser import button
from tests.support.steps import Holder


class Case:
    large = 5000
    changes_things = False
    """Each interface then gets data of its own."""

    def __init__(self, scene, size):
        self.scene, self.size = scene, size
        self.api, self.client, self.queue = scene.api, scene.client, scene.queue
        self.prepare()

    def prepare(self):
        pass

    def expect(self, count):
        assert count == self.size, f"{type(self).__name__}: {count} of {self.size}"


class Submit(Case):
    changes_things = True

    def prepare(self):
        self.jobs = jobs(self.size, self.fields)

    def fields(self, _number):
        return {}

    def http(self):
        self.scene.submit(self.jobs)

    def python(self):
        app = App(self.scene.project, client=self.client)
        self.expect(len(app.enqueue_many(app.prepare(**job) for job in self.jobs)))

    def cli(self):
        self.scene.run_on_file("jobs", "import", "default", jobs=self.jobs)


class SubmitWithTagsAndFairness(Submit):
    def fields(self, number):
        return {"tags": [f"order:{number}"], "fairness_key": f"tenant {random.randrange(100)}"}


class SubmitWithUniqueKeys(Submit):
    large = 2000

    def fields(self, _number):
        return {"unique_key": str(random.randrange(self.size))}


class SubmitWithConcurrencyKeys(Submit):
    large = 2000

    def fields(self, _number):
        return {"concurrency_key": str(random.randrange(self.size))}


class SubmitBatch(Submit):
    large = 1000

    def http(self):
        self.expect(len(self.queue.submit_batch(items=self.jobs)))

    def python(self):
        app = App(self.scene.project, client=self.client)
        app.enqueue_batch(app.prepare(**job) for job in self.jobs)

    def cli(self):
        self.scene.run_on_file("batches", "submit", "default", jobs=self.jobs)


class List(Case):
    """The dashboard shows only the first page."""

    def prepare(self):
        self.scene.submit(jobs(self.size, lambda _: {"tags": ["all"]}))

    def http(self):
        self.expect(len(self.queue.jobs(limit=MAX_JOB_PAGE)))

    def python(self):
        self.expect(len(list(self.client.iter_jobs(self.queue.id))))

    def cli(self):
        self.scene.run("jobs", "list", "default", "--limit", self.size)

    def dashboard(self):
        self.scene.show(f"jobs?queue={self.queue.id}", "Jobs")


class SearchByTag(Case):
    def prepare(self):
        self.tag = uuid.uuid4().hex
        self.scene.submit(jobs(self.size, lambda n: {"tags": [f"{self.tag}:{n}"]}))
        self.tag += f":{random.randrange(self.size)}"

    def http(self):
        [_] = self.api.get(f"projects/{self.queue.project_id}/jobs", tag=self.tag)["items"]

    def python(self):
        [_] = self.client.iter_search_jobs(self.queue.project_id, tag=self.tag)

    def cli(self):
        self.scene.run("jobs", "list", "--tag", self.tag)

    def dashboard(self):
        self.scene.show(f"jobs?tag={self.tag}", "Jobs")


class Export(Case):
    large = 1000

    def prepare(self):
        self.scene.submit(jobs(self.size))
        self.queue.drain(logs=[{"message": "sent"}])

    def cli(self):
        self.expect(self.scene.run("jobs", "export", "default").count("\n"))


class _WithDeadJobs(Case):
    def prepare(self):
        self.scene.submit(jobs(self.size))
        self.queue.drain(outcome="rejected", error=f"LookupError: order {self.size} has no address")


class GroupDeadJobs(_WithDeadJobs):
    def http(self):
        page = self.api.get(f"{self.queue.path}/dlq/groups")
        while cursor := page.get("next_cursor"):
            page = self.api.get(f"{self.queue.path}/dlq/groups", cursor=cursor)

    def python(self):
        self.expect(sum(group.count for group in self.client.iter_dead_groups(self.queue.id)))

    def cli(self):
        self.scene.run("dlq", "groups", "default")

    def dashboard(self):
        self.scene.show(f"dlq?queue={self.queue.id}", "Dead letters")
        self.scene.page.locator("tbody strong").first.wait_for()


class Replay(_WithDeadJobs):
    large, changes_things = 3000, True

    def http(self):
        self.expect(self.scene.post_each_page(f"{self.queue.path}/dlq/replay", {}))

    def python(self):
        self.expect(sum(self.client.iter_replay_dead_jobs(self.queue.id)))

    def cli(self):
        self.scene.run("dlq", "replay", "default")

    def dashboard(self):
        self.scene.show(f"dlq?queue={self.queue.id}", "Dead letters")
        button(self.scene.page, "Replay all…").click()
        self.scene.confirm(f"Replay {self.size:,} jobs", done=f"Replayed {self.size:,} jobs")


class CancelByTag(List):
    large, changes_things = 3000, True

    def http(self):
        self.expect(self.scene.post_each_page(f"{self.queue.path}/jobs/cancel", {"tag": "all"}))

    def python(self):
        self.expect(sum(self.client.iter_cancel_jobs(self.queue.id, tag="all")))

    def cli(self):
        self.scene.run("jobs", "cancel", "--queue", "default", "--tag", "all", "--yes")

    def dashboard(self):
        self.scene.show(f"{self.queue.path}?tag=all", "default")
        button(self.scene.page, "Cancel jobs…").click()
        self.scene.confirm(f"Cancel {self.size:,} jobs", done=f"Cancelled {self.size:,} jobs")


class TaskFigures(Case):
    """The size is how many tasks."""

    large = 250

    def prepare(self):
        self.queue.declare(**{f"task{n}": {} for n in range(self.size)})
        self.scene.submit(jobs(self.size * 8, lambda n: {"task": f"task{n % self.size}"}))
        self.queue.drain()

    def http(self):
        self.expect(len(self.api.get(f"{self.queue.path}/tasks")))

    def python(self):
        self.expect(len(self.client.list_tasks(self.queue.id)))

    def cli(self):
        self.scene.run("tasks", "list")

    def dashboard(self):
        self.scene.show(f"tasks?queue={self.queue.id}", "Tasks")


class ReadSteps(Case):
    def prepare(self):
        self.queue.submit(task="work")
        self.job = Holder.claim(self.queue)
        steps = [{"name": "page", "index": n, "result": payload()} for n in range(self.size)]
        for chunk in chunks(steps, MAX_STEP_RESULTS):
            self.job.report("", items=chunk)

    def http(self):
        self.expect(len(self.job.log()))

    def python(self):
        self.expect(len(list(self.client.iter_steps(self.job.id))))

    def cli(self):
        self.scene.run("jobs", "steps", self.job.id)

    def dashboard(self):
        self.scene.show(f"jobs/{self.job.id}", "work")


class Signal(Case):
    """The size is how many jobs wait for it."""

    large, changes_things = 300, True

    def prepare(self):
        self.scene.submit(jobs(self.size))
        while claimed := self.queue.claim(knows_steps=True):
            for self.job in (Holder(self.queue, each) for each in claimed):
                self.job.receive("go")
                self.job.suspend()

    def http(self):
        self.api.post(f"projects/{self.queue.project_id}/signals", {"key": "go"})

    def python(self):
        App(self.scene.project, client=self.client).signal("go")

    def cli(self):
        self.scene.run("signal", "go")

    def dashboard(self):
        self.scene.show(f"jobs/{self.job.id}", "work")
        button(self.scene.page, "Send the signal").click()
        self.scene.confirm("Send", done="Sent the signal")


class Backfill(Case):
    large, changes_things = 1000, True

    def prepare(self):
        schedule = {"name": "hourly", "cron_expression": "0 * * * *", "overlap": "allow"}
        self.id = self.api.post(f"{self.queue.path}/scheduled-jobs", schedule)["id"]
        self.until = datetime.now(UTC)
        self.since = self.until - timedelta(hours=self.size)

    def http(self):
        span = {"since": self.since.isoformat(), "until": self.until.isoformat()}
        self.expect(self.api.post(f"scheduled-jobs/{self.id}/backfill", span)["count"])

    def python(self):
        self.expect(
            self.client.backfill_schedule(self.id, since=self.since, until=self.until).count
        )

    def cli(self):
        self.scene.run("cron", "backfill", "hourly", "--since", f"{self.size}h")

    def dashboard(self):
        self.scene.show(f"schedules?queue={self.queue.id}", "Schedules")
        button(self.scene.page, "Backfill").click()
        since = self.since.strftime("%Y-%m-%dT%H:%M")
        self.scene.confirm(f"Make {self.size:,} jobs", done=f"Backfilled {self.size:,}", From=since)


class ListSchedules(Case):
    large = 1000

    def prepare(self):
        for number in range(self.size):
            expression = f"{random.randrange(60)} {random.randrange(24)} 1 6 *"
            schedule = {"name": f"report {number}", "cron_expression": expression}
            self.api.post(f"{self.queue.path}/scheduled-jobs", schedule)

    def http(self):
        self.expect(len(self.api.get(f"{self.queue.path}/scheduled-jobs")))

    def python(self):
        self.expect(len(self.client.list_schedules(self.queue.id)))

    def cli(self):
        self.scene.run("cron", "list")

    def dashboard(self):
        self.scene.show(f"schedules?queue={self.queue.id}", "Schedules")


class ListQueues(Case):
    """Each has some jobs."""

    large = 300

    def prepare(self):
        project = {"id": self.queue.project_id}
        for number in range(self.size):
            self.api.queue(f"queue{number}", project).submit_bulk(jobs(3))

    def http(self):
        self.api.get("dashboard/queues")

    def python(self):
        self.client.summarize_queues()

    def cli(self):
        self.scene.run("queues", "list")

    def dashboard(self):
        self.scene.show("queues", "Queues")
        self.scene.reload_queues()  # Otherwise the view makes no request.
        self.scene.page.get_by_text(self.scene.project).first.wait_for()


class Sync(Case):
    """The size is how many tasks, every tenth with a schedule. It then writes their types."""

    large = 250

    def cli(self):
        lines = ["from runlane import App", f"app = App({self.scene.project!r})"]
        for n in range(self.size):
            lines += ["@app.cron('0 0 1 6 *')" if n % 10 == 0 else "@app.task()"]
            lines += [f"def task{n}(order_id: int = 0, tags: list[str] = []) -> str: return ''"]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "shop.py").write_text("\n".join(lines))
            self.scene.deployment.command("sync", "shop:app", PYTHONPATH=folder)
        self.scene.run("types", "--typescript")


CASES = {
    each.__name__: each
    for each in (
        Submit,
        SubmitWithTagsAndFairness,
        SubmitWithUniqueKeys,
        SubmitWithConcurrencyKeys,
        SubmitBatch,
        List,
        SearchByTag,
        Export,
        GroupDeadJobs,
        Replay,
        CancelByTag,
        TaskFigures,
        ReadSteps,
        Signal,
        Backfill,
        ListSchedules,
        ListQueues,
        Sync,
    )
}
