"""Each cell as a VHDL statement: on integers where all its numbers fit, else on `unsigned`."""

from collections.abc import Callable

from netlathe.gen.netlist import nodes
from netlathe.gen.netlist.nodes import Node, Wire

# VHDL's integers have 31 bits and a sign, and the subtractor doubles its operands.
_INTEGER_BITS = 30
Namer = Callable[[Node], str]


def is_wide(bits: int) -> bool:
    return bits > _INTEGER_BITS


def type_of(high: int) -> str:
    bits = high.bit_length()
    return f"unsigned({bits - 1} downto 0)" if is_wide(bits) else f"natural range 0 to {high}"


def literal(value: int, bits: int) -> str:
    """A constant for a value of `bits` bits."""
    return f'unsigned\'("{value:0{bits}b}")' if is_wide(bits) else str(value)


def from_vector(bits: str, width: int) -> str:
    """A `std_logic_vector` as a number. Undefined bits count as 0, so that an idle bus draws no warnings."""
    number = f"unsigned(to_stdlogicvector(to_bitvector({bits})))"
    return number if is_wide(width) else f"to_integer({number})"


def as_unsigned(wire: Wire, name: Namer, bits: int) -> str:
    """A wire as an `unsigned` of `bits` bits, which is at least its own width."""
    if wire.constant is not None:
        return f'unsigned\'("{wire.constant:0{bits}b}")'
    if is_wide(wire.node.bits):
        return f"resize({name(wire.node)}({wire.lsb + wire.bits - 1} downto {wire.lsb}), {bits})"
    return f"to_unsigned({as_integer(wire, name)}, {bits})"


def as_integer(wire: Wire, name: Namer) -> str:
    if wire.constant is not None:
        return str(wire.constant)
    if is_wide(wire.node.bits):
        return f"to_integer({name(wire.node)}({wire.lsb + wire.bits - 1} downto {wire.lsb}))"
    text = name(wire.node)
    if wire.lsb:
        text += f" / {1 << wire.lsb}"
    return text if wire.lsb + wire.bits == wire.node.bits else f"{text} mod {1 << wire.bits}"


class _Integers:
    def __init__(self, name: Namer) -> None:
        self.name = name

    def read(self, wire: Wire) -> str:
        return as_integer(wire, self.name)

    def number(self, value: int) -> str:
        return str(value)

    def store(self, text: str) -> str:
        return text

    def add(self, node: nodes.Add) -> str:
        a, b, carry = map(self.read, node.operands)
        if node.is_wiring:
            upper = str(int(b) << node.shift) if b.isdigit() else f"{b} * {1 << node.shift}"
            return upper if a == "0" else f"{upper} + {a}"
        return f"add({a}, {b}, {1 << node.shift}, {carry})"

    def subtract(self, node: nodes.Subtract) -> str:
        return "subtract({}, {}, {})".format(*map(self.read, node.operands), 1 << node.width)

    def multiply(self, a: Wire, b: Wire) -> str:
        return f"({self.read(a)}) * ({self.read(b)})"


class _Vectors(_Integers):
    def __init__(self, name: Namer, bits: int, result_bits: int) -> None:
        self.name, self.bits, self.result_bits = name, bits, result_bits

    def read(self, wire: Wire) -> str:
        return as_unsigned(wire, self.name, self.bits)

    def number(self, value: int) -> str:
        return literal(value, self.bits)

    def store(self, text: str) -> str:
        resized = f"resize({text}, {self.result_bits})"
        return resized if is_wide(self.result_bits) else f"to_integer({resized})"

    def add(self, node: nodes.Add) -> str:
        a, b, carry = node.operands
        width = self.bits - node.shift
        upper = " + ".join(
            as_unsigned(w, self.name, width) for w in (a.above(node.shift), b, carry) if w.high
        )
        return (
            f"({upper}) & {as_unsigned(a.below(node.shift), self.name, node.shift)}" if node.shift else upper
        )

    def subtract(self, node: nodes.Subtract) -> str:
        a, b = node.operands
        return f"('1' & {as_unsigned(a, self.name, node.width)}) - {self.read(b)}"

    def multiply(self, a: Wire, b: Wire) -> str:
        return f"{as_unsigned(a, self.name, a.bits)} * {as_unsigned(b, self.name, b.bits)}"


def _dialect(node: Node, name: Namer) -> _Integers:
    bits = max(node.bits, *(wire.bits for wire in node.operands))
    return _Vectors(name, bits, node.bits) if is_wide(bits) else _Integers(name)


def _clamp_branches(node: nodes.Clamp, speak: _Integers) -> list[tuple[str, str]]:
    # Testing only the bits above the window makes each test a LUT or two, not a carry chain.
    (a,), bits = node.operands, node.bits
    branches = []
    if node.floor is not None:
        branches.append(
            (f"{speak.read(a.above(bits))} < {speak.number(node.floor >> bits)}", speak.number(0))
        )
    if node.ceiling is not None:
        ones = node.untested_bits
        test = f"{speak.read(a.above(ones))} > {speak.number(node.ceiling >> ones)}"
        branches.append((test, speak.number(node.high)))
    return [*branches, ("", speak.read(a.below(bits)))]


def _branches(node: Node, speak: _Integers) -> list[tuple[str, str]]:
    """Conditions and values; the last is unconditional."""
    match node, node.operands:
        case nodes.Add() as adder, _:
            return [("", speak.add(adder))]
        case nodes.Subtract() as subtractor, _:
            return [("", speak.subtract(subtractor))]
        case nodes.Invert(), (a,):
            return [("", f"{speak.number(node.high)} - {speak.read(a)}")]
        case nodes.Multiply(), (a, b):
            return [("", speak.multiply(a, b))]
        case nodes.Compare(relation=relation), (a, b):
            return [(f"{speak.read(a)} {relation} {speak.read(b)}", speak.number(1)), ("", speak.number(0))]
        case nodes.Choose(), (condition, a, b):
            return [(f"{as_integer(condition, speak.name)} = 1", speak.read(a)), ("", speak.read(b))]
        case nodes.Lut(table=table, kept=kept), bits:
            quarters = [f"16#{table >> 16 * n & 0xFFFF:04X}#" for n in reversed(range(4))]
            inputs = ", ".join(map(speak.read, bits))
            if len(bits) <= 4:
                return [("", f"{'kept_' * kept}lut4({quarters[-1]}, {inputs})")]
            return [("", f"lut6({', '.join(quarters)}, {inputs})")]
        case nodes.Clamp() as clamp, _:
            return _clamp_branches(clamp, speak)
    raise TypeError(f"no statement for {type(node).__name__}")


def statement(node: Node, name: Namer) -> str:
    """The assignment to a node's variable. `name` says where each value is to be read in this stage."""
    speak, target = _dialect(node, name), name(node)
    *tested, (_, otherwise) = _branches(node, speak)
    last = f"{target} := {speak.store(otherwise)};"
    if not tested:
        return last
    cases = " els".join(f"if {test} then {target} := {speak.store(value)};" for test, value in tested)
    return f"{cases} else {last} end if;"


def condition(flag: Wire, name: Namer) -> str:
    """That a flag is 1, as one expression of the signals behind it."""

    def spelt(node: Node) -> str:
        if isinstance(node, nodes.Source):
            return name(node)
        *tested, (_, text) = _branches(node, _dialect(node, spelt))
        for test, value in reversed(tested):
            text = f"boolean'pos({test}) * ({value}) + boolean'pos(not ({test})) * ({text})"
        return f"({text})"

    if isinstance(flag.node, nodes.Choose) and flag.node.high == 1 and not flag.node.operands[2].high:
        return " and ".join(condition(operand, name) for operand in flag.node.operands[:2])
    return f"{as_integer(flag, spelt)} = 1"
