"""Moves one message between two queues with Qpid Proton, and prints what Proton saw in it as JSON.

Usage: proton_relay.py URL FROM TO
"""
import json
import sys

from proton import Array, Described, Message, symbol
from proton.reactor import LinkOption
from proton.utils import BlockingConnection

FIELDS = """id correlation_id user_id subject reply_to content_type content_encoding group_id group_sequence
reply_to_group_id durable priority ttl creation_time expiry_time""".split()


class AsQueue(LinkOption):
    def apply(self, link):
        terminus = link.target if link.is_sender else link.source
        terminus.capabilities.put_object(symbol("queue"))


def describe(value):
    """The value with the name of its class, which is how Proton keeps a wire type."""
    if isinstance(value, dict):
        return {key: describe(each) for key, each in value.items()}
    if isinstance(value, list):
        return [describe(each) for each in value]
    if isinstance(value, Array):
        return {"array": describe(list(value.elements))}
    if isinstance(value, Described):
        return {"described": describe([value.descriptor, value.value])}
    if isinstance(value, (bytes, memoryview)):
        text = value.hex()
    elif isinstance(value, int):
        text = int(value)
    elif isinstance(value, float):
        text = float(value)
    else:
        text = value
    return f"{type(value).__name__} {text!s}"


url, source, target = sys.argv[1:]
connection = BlockingConnection(url, timeout=30, allowed_mechs="PLAIN", allow_insecure_mechs=True)
receiver = connection.create_receiver(source, options=AsQueue())
received = receiver.receive()
receiver.accept()

# Built afresh from Python's values, so that none of the bytes sent back are ours.
copy = Message(body=received.body, properties=received.properties, annotations=received.annotations)
copy.inferred = received.inferred
for field in FIELDS:
    setattr(copy, field, getattr(received, field))
connection.create_sender(target, options=AsQueue()).send(copy)
connection.close()
print(json.dumps({field: describe(getattr(received, field)) for field in FIELDS + ["properties", "annotations", "body"]}))
