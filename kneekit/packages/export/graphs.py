"""ONNX graphs that hold arithmetic and weights and nothing else, and ONNX Runtime's sessions for them."""

from collections.abc import Iterator

import onnx
import onnxruntime
from google.protobuf.message import DecodeError, Message

_REMARKS = ("doc_string", "metadata_props")  # where exporters put stack traces, with the paths of the source files
_ONLY_FATAL = 4  # ONNX Runtime's log level; it raises its errors too


def shareable_bytes(model: onnx.ModelProto) -> bytes:
    """The model's file. It loses its remarks, in place."""
    for message in _messages(model):
        for name in _REMARKS:
            if name in message.DESCRIPTOR.fields_by_name:
                message.ClearField(name)
    return bytes(model.SerializeToString())


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    """A session that works in its caller's thread. Raises ValueError for a graph that could reach beyond itself."""
    _require_self_contained(content)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL
    options.add_session_config_entry("session.load_model_format", "ONNX")  # the format that was just checked
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def _require_self_contained(content: bytes) -> None:
    """A tensor can name a file to be read, an operator of a vendor can load one, and metadata can hold options."""
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        raise ValueError("it is not ONNX") from error
    if model.metadata_props:
        raise ValueError("it holds metadata, which kneekit never writes")
    for message in _messages(model):
        if isinstance(message, onnx.TensorProto) and (message.external_data or message.data_location):
            raise ValueError("it refers to data outside itself")
        if isinstance(message, onnx.NodeProto) and message.domain:
            raise ValueError("it has an operator that is not standard ONNX")


def _messages(message: Message) -> Iterator[Message]:
    """The message and all within it, such as the tensors in a loop's body. It copies no weights."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None:
            value = getattr(message, field.name)
            if not isinstance(value, Message):
                for item in value:
                    yield from _messages(item)
            elif message.HasField(field.name):
                yield from _messages(value)
