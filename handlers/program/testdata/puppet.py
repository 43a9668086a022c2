#!/usr/bin/env python3
"""Does what each message's body says. Arguments: a file to record in, and the answer to start."""
import fcntl
import json
import os
import subprocess
import sys
import time

record = open(sys.argv[1], "a", buffering=1)
# This lock is free once both this process and its child are dead.
lock = open(f"{sys.argv[1]}.{os.getpid()}", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
subprocess.Popen(["sleep", "120"], stdin=subprocess.DEVNULL, pass_fds=[lock.fileno()])
print(json.dumps({"type": "process", "lock": lock.name, "env": dict(os.environ), "args": sys.argv[3:]}), file=record)
held = None


def say(event, answer):
    print(json.dumps({"id": event["id"], **answer}))


for line in sys.stdin:
    record.write(line)
    event = json.loads(line)
    body = (event["messages"][0] if "messages" in event else event).get("body") or ""
    if event["type"] == "start":
        say(event, json.loads(sys.argv[2]))
    elif body.startswith("say "):
        say(event, json.loads(body[4:]))
    elif body.startswith("print "):
        print(body[6:])
    elif body == "hang":
        time.sleep(120)
    elif body == "exit":
        sys.exit("out of luck")
    elif body == "flood":
        print("x" * 5_000_000)
    elif body == "hold":
        held = event
    else:
        if body == "shout":
            print("x" * 1_000_000 + "\nline" * 20_000, file=sys.stderr)
        say(event, {"outcome": "done"})
        if held:
            say(held, {"outcome": "reject"})
            held = None
