"""Reading a project's flows. A version never changes, so an instance parses each one once."""

from functools import lru_cache

from runlane_core.backend import Backend
from runlane_core.errors import NotFound
from runlane_core.models.limits import DAY_MS
from runlane_core.records.base import Body
from runlane_core.records.projects import FlowVersion
from runlane_core.rules import flows
from runlane_core.stores import layout


def registry(backend: Backend, project_id: str, number: int) -> flows.Registry:
    return parse(body_of(backend, project_id, number))


def body_of(backend: Backend, project_id: str, number: int) -> Body:
    return backend.bodies.load(version_of(backend, project_id, number).registries)


def version_of(backend: Backend, project_id: str, number: int) -> FlowVersion:
    version = backend.table.recent.get(layout.flow_version(project_id, number), max_age_ms=DAY_MS)
    if version is None:
        raise NotFound("project not found")
    return version


@lru_cache(maxsize=16)
def parse(registries: Body) -> flows.Registry:
    return flows.parse_registry(**registries.value())
