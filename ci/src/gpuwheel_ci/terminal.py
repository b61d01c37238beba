"""What reaches the caller's terminal: a function's error, and text that Dagger would hide."""

import os
import time
from typing import NoReturn

from dagger.mod._exceptions import FunctionError
from opentelemetry import baggage, propagate, trace
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor


class BuildError(FunctionError):
    """What the caller is shown. The SDK adds a traceback to any other kind of exception."""

    __module__ = "gpuwheel"  # The SDK puts this before the message.


def fail(details: str, message: str) -> NoReturn:
    """Show the details of a failure, and end with one line. Dagger prints an error twice."""
    say(details)
    raise BuildError(message) from None


def say(text: str) -> None:
    """Write text that stays on the caller's terminal.

    Dagger hides what a function has printed once that function succeeds. It does show the log of
    the `dagger` command's own span, whose ID it passes to the module as OpenTelemetry baggage.
    """
    headers = {name.lower(): os.environ.get(name, "") for name in ("BAGGAGE", "TRACEPARENT")}
    context = propagate.extract(headers)
    if not (span := baggage.get_baggage("global-logs-span", context)):
        print(text, end="")
        return
    own = trace.get_current_span(context).get_span_context()
    command = trace.SpanContext(own.trace_id, int(str(span), 16), True, own.trace_flags)
    provider = LoggerProvider(shutdown_on_exit=False)
    provider.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
    provider.get_logger("gpuwheel").emit(
        timestamp=time.time_ns(),
        body=text,
        context=trace.set_span_in_context(trace.NonRecordingSpan(command)),
    )
    provider.shutdown()
