"""`edgepose listen`"""

import math
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgepose.runtime.tools.cli.options import SecretKeyOption, ServerKeyOption

if TYPE_CHECKING:
    from edgepose.runtime.service.protocol.messages import Health, PoseMessage, StateMessage

_QUIET_S = 2.0
_SHOWN_EVERY_S = {"health": 1.0, "state": 0.2}  # without --json
_FURTHER_KEYS = {
    "protection_m": "  within {:.2f} m",
    "moved_m": "  moved {:.3f} m",
    "moved_deg": " {:.1f} deg",
    "velocity": "  {0[0]:.2f} m/s",
    "angular_velocity": " {0[2]:.3f} rad/s",
    "latitude": "  at {:.7f}",
    "longitude": " {:.7f}",
}


def listen(
    service: Annotated[str | None, Argument(help="The service's poses endpoint, or its config file.")] = None,
    count: Annotated[int | None, Option(min=1, help="Stop after this many pose messages.")] = None,
    max_age_ms: Annotated[float, Option(min=0, help="Count an older message as stale, and do not show it.")] = 1000.0,
    secret_key: SecretKeyOption = None,
    server_key: ServerKeyOption = None,
    json: Annotated[bool, Option("--json", help="Print each message as a line of JSON.")] = False,
) -> None:
    """Show a service's poses, state and health as they come."""
    import msgspec

    from edgepose.runtime.service.client.subscriber import Subscriber
    from edgepose.runtime.service.protocol.messages import HEALTH, STATE, Health, PoseMessage, topic_of
    from edgepose.runtime.tools.cli.client import client_keys, endpoint_of

    endpoint, poses, shown_at = endpoint_of(service, "poses"), 0, dict[str, float]()
    with Subscriber(endpoint, ("pose.", STATE, HEALTH), max_age_ms, client_keys(secret_key, server_key)) as subscriber:
        with suppress(KeyboardInterrupt):
            while poses != count:
                message = subscriber.receive(_QUIET_S)
                if message is None:
                    print(f"Nothing fresh from {endpoint}. {subscriber.faults}", file=sys.stderr)
                    continue
                topic, now = topic_of(message), time.monotonic()
                poses += isinstance(message, PoseMessage)
                if json:
                    print(msgspec.json.encode({"topic": topic} | msgspec.to_builtins(message)).decode(), flush=True)
                elif now >= shown_at.get(topic, -math.inf) + _SHOWN_EVERY_S.get(topic, 0.0):
                    shown_at[topic] = now
                    print(_health_line(message) if isinstance(message, Health) else _pose_line(message), flush=True)
        print(f"{poses} pose messages. {subscriber.faults}", file=sys.stderr)


def _pose_line(message: "PoseMessage | StateMessage") -> str:
    latency_ms = (message.publish_ns - message.capture_ns) / 1e6
    line = f"{message.camera} {message.seq:6d}  {message.status.value:9s} {latency_ms:5.1f} ms"
    if message.position and message.orientation and message.covariance:
        line += "  xyz {:.3f} {:.3f} {:.3f}".format(*message.position)
        line += f" +- {math.sqrt(max(message.covariance[:15:7])):.3f} m"
        line += "  q {:.4f} {:.4f} {:.4f} {:.4f}".format(*message.orientation)
    for key, form in _FURTHER_KEYS.items():
        if (value := getattr(message, key, None)) is not None:
            line += form.format(value)
    return f"{line}  {message.reason}" if message.reason else line


def _health_line(health: "Health") -> str:
    parts = [f"health: {health.state} on {health.provider or '-'}", f"{health.deadline_misses} deadline misses"]
    if health.latency_ms:
        parts.append(f"p50 {health.latency_ms.p50:.1f} ms, p99 {health.latency_ms.p99:.1f} ms")
    parts += [f"{name}: {camera.reason}" for name, camera in health.cameras.items() if camera.reason]
    parts += [f"{name} is faulty" for name, state in health.sensors.items() if state == "faulty"]
    parts += [f"{count} {cause}" for cause, count in health.drops.items()] + [f"{health.memory_mb:.0f} MB"]
    return ", ".join(parts if health.temperature_c is None else [*parts, f"{health.temperature_c:.0f} C"])
