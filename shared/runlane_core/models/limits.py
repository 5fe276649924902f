"""The API's stated limits."""

from typing import Final

KIB: Final = 1024
MIB: Final = 1024 * KIB
SECOND_MS: Final = 1000
MINUTE_MS: Final = 60 * SECOND_MS
HOUR_MS: Final = 60 * MINUTE_MS
DAY_MS: Final = 24 * HOUR_MS

MAX_REQUEST_BYTES: Final = 4 * MIB
MAX_TEXT_BODY_BYTES: Final = 1_000_000
"""A body that travels as text fits Lambda's 6 MB up to here, even if every byte is escaped."""
MAX_PAYLOAD_BYTES: Final = MIB
MAX_SMALL_JSON_BYTES: Final = 4 * KIB
MAX_NESTING: Final = 100
MAX_NAME_CHARS: Final = 256
MAX_TEXT_CHARS: Final = 4000
MAX_BATCH: Final = 1000
MAX_CLAIM: Final = 100
MAX_CLAIM_QUEUES: Final = 100
MAX_PAGE: Final = 100
MAX_JOB_PAGE: Final = 500
MAX_JOBS_PER_REQUEST: Final = 10_000
MAX_BACKFILL: Final = 1000
MAX_BACKFILL_BYTES: Final = 32 * MIB
MAX_TAGS: Final = 10
MAX_ATTEMPTS: Final = 1_000_000
MAX_CONCURRENCY: Final = 10_000
MAX_WAIT_MS: Final = 20 * SECOND_MS
MAX_DELAY_MS: Final = 3653 * DAY_MS  # Ten years, with their leap days.

MAX_STEPS: Final = 50_000
MAX_STEP_LOG_BYTES: Final = 100 * MIB
MAX_STEP_PAGE: Final = 5000
MAX_STEP_RESULTS: Final = 10  # The job's own item must hold those of one request.
MAX_GATHER: Final = 10_000
MAX_SIGNAL_KEYS: Final = 25
SIGNALS_KEPT_MS: Final = 366 * DAY_MS

# EventBridge's quotas. AWS raises the first on request, up to 4,096, but never the second.
PATTERN_QUOTA_CHARS: Final = 2048
MAX_WILDCARD_RULES: Final = 30
