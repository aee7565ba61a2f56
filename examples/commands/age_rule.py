"""An outside system in Python 3.8 or newer, with only the standard library: the older, the sooner."""

import csv
import json
import sys
from pathlib import Path

replies, sys.stdout = sys.stdout, sys.stderr  # whatever else is printed must not pass for a reply


def read(message, name):
    with Path(message["folder"], name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


scale = 36500.0
for line in sys.stdin:
    message, reply = json.loads(line), {}
    if message["step"] == "fit":
        days = [float(row["days"]) for row in read(message, "labels.csv")]
        scale = 55 * sum(days) / len(days)
        reply = {"learnt": {"scale": scale}}
    elif message["step"] == "predict":
        events = read(message, "events.csv")
        ages = {row["case_id"]: float(row["numeric_value"]) for row in events if row["code"] == "AGE"}
        reply = {"answers": {id: scale / ages[id] if id in ages else {"error": "no age"} for id in message["cases"]}}
    print(json.dumps(reply), file=replies, flush=True)
