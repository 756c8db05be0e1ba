"""Text processing, datasets, inference and ranking. Nothing here reads the store or a snapshot."""

import os

# Each library reads its variable on import, so every medroute package imports this one first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
