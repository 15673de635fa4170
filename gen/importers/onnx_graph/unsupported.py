"""Why an operator is not imported, and what to do instead."""

from netlathe.gen.importers.onnx_graph.file import Node
from netlathe.gen.importers.refusal import ATTENTION, SEE_THE_LIST, TRANSPOSED, Refusal

_KINDS = [
    ("ConvTranspose", *TRANSPOSED),
    ("DeformConv", "deformable convolutions are not supported", "Train it with a plain convolution."),
    ("LpPool GlobalLpPool MaxUnpool", "this kind of pooling is not supported", "Use max or average pooling."),
    (
        "Loop Scan",
        "loops are not supported",
        "For a Keras model, give its .keras file. Or export one step of the loop, with its state as an input and an "
        'output, both named like "state".',
    ),
    ("Attention MultiHeadAttention", *ATTENTION),
    (
        "If",
        "a branch in the control flow is not supported",
        "Export the model for a fixed batch size, and write a choice between values with torch.where.",
    ),
    (
        "DynamicQuantizeLinear DynamicQuantizeMatMul",
        "dynamic quantisation takes its scales from the whole batch, which a core does not see",
        "Give netlathe the float model, or one from quantize_static.",
    ),
    (
        "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial Bernoulli",
        "it draws random numbers",
        "Export the mean or the likeliest action. If the model gives that too, pick it with --outputs.",
    ),
    (
        "OneHotEncoder OneHot LabelEncoder CategoryMapper DictVectorizer",
        "encoding categories is not supported",
        "Encode them before the model, or let netlathe train do so from the table.",
    ),
]


def refusal_of(node: Node) -> Refusal:
    kind = node.operator.rpartition(".")[2]
    unknown = (f"the operator {node.operator} is not supported", SEE_THE_LIST)
    found, fix = next(((found, fix) for names, found, fix in _KINDS if kind in names.split()), unknown)
    return Refusal(found, fix, node.place)
