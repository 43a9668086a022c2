#!/usr/bin/env python3
"""A subfleet program: one JSON event a line in, one JSON answer a line out."""
import json
import sys


def handle(message):
    try:
        order_id = json.loads(message["body"])["id"]
    except (KeyError, TypeError, ValueError):
        return {"outcome": "reject", "error": "not an order"}
    sys.stderr.write(f"handled order {order_id}\n")  # goes to the worker's log
    return {"outcome": "done"}


for line in sys.stdin:
    event = json.loads(line)
    if "messages" in event:  # a batch
        answer = {"results": [handle(message) for message in event["messages"]]}
    elif event["type"] == "message":
        answer = handle(event)
    else:  # start, error or stop
        answer = {"outcome": "done"}
    sys.stdout.write(json.dumps({"id": event["id"], **answer}) + "\n")
    sys.stdout.flush()
