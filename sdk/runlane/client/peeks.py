"""Waiting on a URL that an empty claim has offered, which takes no credentials of any kind."""

from typing import Any, NamedTuple
from xml.etree import ElementTree

import httpx

from runlane.client.clients import Client
from runlane.errors import Unavailable
from runlane_core.models.choices import DIRECT_ATTRIBUTE

TIMEOUT = httpx.Timeout(30, connect=2)  # SQS answers after 20 s at the latest.


class Ticket(NamedTuple):
    receives: int
    """How often SQS has shown it, this time included."""
    sent_at: int
    direct: dict[str, Any] | None = None
    """What a direct claim says of it, if its job can be taken with one."""


class Peeks:
    """May be shared by threads."""

    def __init__(self, client: Client) -> None:
        self._api_url = httpx.URL(client.url)
        self._http = client.new_pool()  # Not the client's own, which would send its key.

    def peek(self, url: str) -> Ticket | None:
        """Wait up to 20 s for a ticket. Errors leave out the URL, which is a secret."""
        target = self._api_url.join(url)
        try:
            response = self._http.get(target, timeout=TIMEOUT)
            if not response.is_success:
                raise Unavailable(f"{target.host} answered {response.status_code}")
            return ticket_in(response.content)
        except (httpx.RequestError, ValueError) as error:
            raise Unavailable(f"no answer from SQS at {target.host}: {error!r}") from error

    def close(self) -> None:
        self._http.close()


def ticket_in(xml: bytes) -> Ticket | None:
    """Raises ValueError for what is no answer to a peek."""
    try:
        result = ElementTree.fromstring(xml).find("{*}ReceiveMessageResult")
    except ElementTree.ParseError:
        result = None
    if result is None:
        raise ValueError("the answer is not SQS's")
    if (message := result.find("{*}Message")) is None:
        return None
    attributes = {
        each.findtext("{*}Name"): each.findtext("{*}Value", "")
        for each in message.iterfind("{*}Attribute")
    }
    execution = message.findtext(
        f"{{*}}MessageAttribute[{{*}}Name='{DIRECT_ATTRIBUTE}']//{{*}}StringValue"
    )
    direct = {
        "job_id": message.findtext("{*}Body"),
        "execution": int(execution or 0),
        "receipt_handle": message.findtext("{*}ReceiptHandle"),
    }
    return Ticket(
        receives=int(attributes.get("ApproximateReceiveCount", "")),
        sent_at=int(attributes.get("SentTimestamp", "")),
        direct=direct if execution else None,
    )
