"""Takes the table's stream: keeps the counts, finishes batches, emits events and tidies up.

A batch that fails comes again, perhaps cut differently, so every step is safe to repeat.
"""

import base64
from typing import Any

from runlane_core.backend import Backend
from runlane_core.models.limits import SECOND_MS
from runlane_core.records.base import Record
from runlane_core.services.maintenance import stream
from runlane_core.stores import codec, layout
from runlane_core.stores.faults import BadRecord
from runlane_core.stores.recovery import log_fault
from runlane_core.stores.schema import KIND_ATTRIBUTE, STREAMED_KINDS
from runlane_functions.runtime import Event, Handler, on_lambda
from runlane_functions.telemetry import Metric, record


def build(backend: Backend) -> Handler:
    def handle(event: Event, _context: Any) -> None:
        images = _Images()
        records = [change for each in event["Records"] if (change := _change_in(each, images))]
        troubles = stream.handle_batch(backend, records)
        record(backend.settings, Metric.DEAD_JOBS, troubles.dead_jobs)
        record(backend.settings, Metric.OVERDUE_SCHEDULES, troubles.overdue_schedules)

    return handle


class _Images:
    """Reads each version of an item once, since one change's new image is the next one's old."""

    def __init__(self) -> None:
        self._latest: dict[layout.Key[Record], tuple[codec.Item | None, Record | None]] = {}

    def read(self, key: layout.Key[Record], image: codec.Item | None) -> Record | None:
        latest_image, found = self._latest.get(key, (None, None))
        if image != latest_image:
            self._latest[key] = image, (found := _read(image))
        return found


def _change_in(stream_record: Event, images: _Images) -> stream.StreamRecord | None:
    change = stream_record["dynamodb"]
    key = codec.key_of(change["Keys"], Record)
    try:
        old, new = (images.read(key, change.get(side)) for side in ("OldImage", "NewImage"))
    except BadRecord as fault:
        log_fault("follow a change, so its queue may need a recount", fault)
        return None
    if not (old or new):
        return None
    at = int(change["ApproximateCreationDateTime"]) * SECOND_MS
    return stream.StreamRecord(stream_record["eventID"], at, key, old, new)


def _read(image: codec.Item | None) -> Record | None:
    if not image or image.get(KIND_ATTRIBUTE, {}).get("S") not in STREAMED_KINDS:
        return None
    # Lambda's event is JSON, so binary values come in base64.
    binary = {name: {"B": base64.b64decode(v["B"])} for name, v in image.items() if "B" in v}
    return codec.from_item(image | binary)


handler = on_lambda(build)
