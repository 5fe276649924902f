"""What a meter's readings cost, at us-east-1's list prices with no free tier."""

# Dollars a million.
WRITE_UNIT, READ_UNIT, SQS_REQUEST = 0.625, 0.125, 0.40
GATEWAY_REQUEST, INVOCATION, GB_SECOND, LOG_BYTE = 1.00, 0.20, 13.3334, 0.50 / 2**30 * 1e6

# Estimates: the gateway's line for each request, and Lambda's three for any other invocation.
GATEWAY_LOG_BYTES, LAMBDA_LOG_BYTES = 170, 350
STORED_JOB = 0.11
"""Dollars a million: 1.2 KB for seven days, with point-in-time recovery."""


def by_service(meter, count):
    """Dollars for a million of whatever the meter saw `count` of."""
    requests, invocations = meter["gateway_requests"], meter["invocations"]
    log_bytes = requests * GATEWAY_LOG_BYTES + meter["logged_invocations"] * LAMBDA_LOG_BYTES
    totals = {
        "DynamoDB": meter["write_units"] * WRITE_UNIT + meter["read_units"] * READ_UNIT,
        "SQS": meter["sqs_requests"] * SQS_REQUEST,
        "gateway": requests * GATEWAY_REQUEST,
        "Lambda": invocations * INVOCATION + meter["gb_seconds"] * GB_SECOND,
        "logs": log_bytes * LOG_BYTE,
    }
    return {service: total / count for service, total in totals.items()}


def dynamodb_and_sqs(meter, jobs):
    dollars = by_service(meter, jobs)
    return dollars["DynamoDB"] + dollars["SQS"]


def every_service(meter, jobs):
    return sum(by_service(meter, jobs).values()) + STORED_JOB


def itemize(meter, jobs):
    """One line, of what a job uses and of what a million cost."""
    names = ("write_units", "read_units", "sqs_requests", "gateway_requests")
    used = ", ".join(f"{meter[name] / jobs:.2f} {name.replace('_', ' ')}" for name in names)
    dollars = by_service(meter, jobs) | {"storage": STORED_JOB}
    return f"{used}. A million: " + ", ".join(f"{k} ${v:.2f}" for k, v in dollars.items())
