"""Runs in MiniStack's own environment: has asyncio's sleeps end on time.

epoll waits in whole milliseconds, and asyncio rounds up. That leaves a lone sleep of 8 ms as it is.
But when a second call arrives, what is left of the first one's sleep is rounded up. So calls made
side by side would get up to a millisecond more latency than calls made in turn.
"""

import select
import selectors


class _PunctualSelector(selectors.DefaultSelector):
    def select(self, timeout=None):
        if timeout:
            select.select([self], [], [], timeout)  # It waits in microseconds.
            timeout = 0
        return super().select(timeout)


def make_timers_punctual():
    """Call it before the event loop is made."""
    selectors.DefaultSelector = _PunctualSelector
