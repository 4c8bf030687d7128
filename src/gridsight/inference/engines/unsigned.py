"""An 8-bit export as OpenVINO runs it fastest."""

_KEEPING_THE_SIGN = ("MaxPool", "QuantizeLinear", "DequantizeLinear")


def with_unsigned_activations(export: bytes) -> bytes:
    """What cannot be negative as uint8, at the same scale, which is a tenth faster on x86.

    The file holds int8, which every runtime takes. Values differ only where int8 would have clipped them.
    """
    if b"QuantizeLinear" not in export:
        return export
    import onnx

    model = onnx.ModelProto.FromString(export)
    never_negative: set[str] = set()
    zero_points: set[str] = set()
    for node in model.graph.node:
        if node.op_type == "Relu" or (node.op_type in _KEEPING_THE_SIGN and node.input[0] in never_negative):
            never_negative.update(node.output)
            zero_points.update(node.input[2:])
    for tensor in model.graph.initializer:
        if tensor.name in zero_points and tensor.raw_data == b"\0":
            tensor.data_type = onnx.TensorProto.UINT8
    return bytes(model.SerializeToString())
