"""One module for each compared tool, in its fastest configuration. Importing this package disables telemetry."""

import os

os.environ |= {
    "DO_NOT_TRACK": "1",
    "COCOINDEX_DISABLE_USAGE_TRACKING": "1",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    # LanceDB otherwise logs a deprecation warning for each query, which would be timed.
    "LANCEDB_LOG": "error",
}
