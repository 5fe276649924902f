"""Time each feature through each interface, on the metered emulator. Name some to run only those.

The inputs are made afresh at random. The command line's times include starting it, and the
dashboard's go from a tab that is already open to the view, or to the notice of an action's end.
"""

import time

import click
import httpx
from rich.console import Console
from rich.table import Table

from benchmarks.interfaces.cases import CASES
from benchmarks.interfaces.scene import Scene
from benchmarks.testbed.account import metered_account
from benchmarks.testbed.deployment import deployment
from tests.functions.dashboard.browser import chromium, new_context, show
from tests.support.api import Api

INTERFACES = ("http", "python", "cli", "dashboard")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
def main(names):
    table = Table("Feature", "Size", *(f"{each}, s" for each in INTERFACES))
    with chromium() as browser:
        for name in names or CASES:
            for size, seconds in _measure(CASES[name], browser):
                cells = (f"{seconds[each]:.2f}" if each in seconds else "" for each in INTERFACES)
                table.add_row(name, f"{size:,}", *cells)
    Console(width=120).print(table)


def _measure(case, browser):
    with (
        metered_account() as account,
        deployment(account, tick_s=3600) as ours,
        httpx.Client(base_url=ours.url, trust_env=False, timeout=60) as http,
        ours.client() as client,
        new_context(browser, ours.url, ours.api_key) as context,
    ):
        page = context.new_page()

        def time_each(size):
            seconds, prepared = {}, None
            for interface in (each for each in INTERFACES if hasattr(case, each)):
                if prepared is None or case.changes_things:
                    prepared = case(Scene(ours, Api(http, ours.api_key), client, page), size)
                    ours.meter()  # Waits for the stream.
                show(page, "nowhere", "No such page")
                prepared.scene.reload_queues()  # The tab may have counts from half way.
                began = time.perf_counter()
                getattr(prepared, interface)()
                seconds[interface] = time.perf_counter() - began
            return seconds

        time_each(2)  # So that no instance starts cold.
        return [(size, time_each(size)) for size in (10, case.large)]


if __name__ == "__main__":
    main()
