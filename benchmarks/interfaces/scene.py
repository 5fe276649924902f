"""A fresh queue, the four ways to reach it, and random jobs to put in it."""

import json
import random
import tempfile
import uuid

from playwright.sync_api import expect

from runlane_core.models.limits import MAX_BATCH
from runlane_core.stores.aws import chunks
from tests.functions.dashboard.browser import answer, notice, refresh, show

_WORDS = ["order", "Straße", "注文", "naïve", 'a "quote"', "line\nbreak", "🚚", "back\\slash"]
_PATIENCE_MS = 120_000


class Scene:
    def __init__(self, deployment, api, client, page):
        self.deployment, self.api, self.client, self.page = deployment, api, client, page
        self.project = f"p{uuid.uuid4().hex[:8]}"
        self.queue = api.queue("default", api.project(self.project))

    def run(self, *arguments):
        """A command about this project."""
        return self.deployment.command(*arguments, RUNLANE_PROJECT=self.project)

    def run_on_file(self, *arguments, jobs):
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(json.dumps(job) + "\n" for job in jobs)
            file.flush()
            return self.run(*arguments, file.name)

    def show(self, path, title):
        show(self.page, path, title)
        self.page.get_by_text("Searching…").wait_for(state="detached", timeout=_PATIENCE_MS)

    def reload_queues(self):
        with self.page.expect_response("**/api/dashboard/queues"):
            refresh(self.page)

    def confirm(self, verb, *, done, **fields):
        """Answer the open dialog, and wait for the notice."""
        answer(self.page, verb, **fields)
        expect(notice(self.page).last).to_contain_text(done, timeout=_PATIENCE_MS)

    def submit(self, jobs):
        for chunk in chunks(jobs, MAX_BATCH):
            self.queue.submit_bulk(chunk)

    def post_each_page(self, path, body):
        """The counts of a bulk call, added up."""
        page = self.api.post(path, body)
        rest = page.get("next_cursor") and self.post_each_page(path, body | _cursor_of(page))
        return page["count"] + (rest or 0)


def jobs(count, fields=lambda _: {}):
    """Their payloads are from 30 bytes to 2 KB, and mostly small."""
    return [{"task": "work", "payload": payload(), **fields(n)} for n in range(count)]


def payload():
    lines = min(40, round(random.expovariate(0.25)))
    items = [{"name": random.choice(_WORDS), "price": random.random()} for _ in range(lines)]
    return {"id": random.getrandbits(40), "items": items}


def _cursor_of(page):
    return {"cursor": page["next_cursor"]}
