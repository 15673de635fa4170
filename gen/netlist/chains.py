"""Adders, comparators and tables in logic, as Yosys builds them on each family."""

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest

from netlathe.gen.devices import Device
from netlathe.gen.netlist import logic
from netlathe.gen.netlist.logic import HIGH, LOW, Bit, Logic, inverse

Word = list[Bit]  # lowest first

# Yosys builds an adder or comparator of no more columns than this from plain LUTs.
_LONGEST_WITHOUT_CHAIN = {"xc7": 2, "ecp5": 4, "ice40": 2}
_ECP5_CHAIN_ENDS = 4  # LUTs: nextpnr adds a slice to enter each chain, and another to leave it
_LUTS_A_LEAF, _SHARE_IN_A_ROW = 0.35, 0.8  # fitted
_BRANCHES = "wire", "wire", "twig", "branch", "bough"  # of a table, by the address bit that they test


def fixed(value: int, bits: int) -> Word:
    return [HIGH if value >> place & 1 else LOW for place in range(bits)]


def padded(word: Word, bits: int) -> Word:
    return word[:bits] + [LOW] * (bits - len(word))


def trimmed(word: Word) -> Word:
    end = len(word)
    while end and word[end - 1] == LOW:
        end -= 1
    return word[:end]


class Chains(Logic):
    def __init__(self, device: Device) -> None:
        super().__init__(device.lut_inputs)
        self.device, self.family = device, device.family
        # By a table's result: the address and words of a first table, and for a later one its form uncollapsed.
        self._firsts: dict[tuple[Bit, ...], tuple[Word, Sequence[int]]] = {}
        self._apart: dict[tuple[Bit, ...], Word] = {}
        self.column_sums: dict[int, Bit] = {}  # by the net of an iCE40 carry, the sum that may share its cell

    def _narrowed(self, a: Word, b: Word) -> tuple[Word, Word]:
        """Operands too wide to share a LUT are built first, since every column reads them."""
        if len({net for bit in a + b for net in bit[0]}) <= self.lut_inputs:
            return a, b
        a, b = ([self.built(bit) if len(bit[0]) > 1 else bit for bit in word] for word in (a, b))
        return a, b

    def add(self, a: Word, b: Word, carry: Bit, bits: int, subtract: bool = False) -> Word:
        """`a + b + carry`, or with `subtract`, `a + ~b + carry`."""
        a, b = trimmed(a), trimmed(b)
        if bits <= _LONGEST_WITHOUT_CHAIN[self.family]:
            a, b = self._narrowed(a, b)
        if not subtract:
            a, b = sorted((a, b), key=len)
        columns = list(zip(padded(a, bits), padded(b, bits), strict=True))
        result: Word = []
        chain: list[tuple[Bit, Bit]] = []
        for x, given in columns:
            y = inverse(given) if subtract else given
            if not (chain or carry[0]) and carry in (x, y):
                result.append(y if x == carry else x)  # the carry cannot change yet
                continue
            chain.append((x, given))
            if x == y and not x[0]:  # the carry is known again, so the chain ends
                result += self._chain(chain, carry, subtract, len(chain))[:-1]
                chain, carry = [], x
        return result + self._chain(chain, carry, subtract, len(chain))[:-1]

    def _chain(self, columns: Sequence[tuple[Bit, Bit]], carry: Bit, subtract: bool, wanted: int) -> Word:
        """The sums of the first `wanted` columns, and then their carry."""
        sums: Word = []
        plain = len(columns) <= _LONGEST_WITHOUT_CHAIN[self.family]
        for place, (a, given) in enumerate(columns[:wanted]):
            b = inverse(given) if subtract else given
            if plain or self.family == "ice40":
                total, carry = self._full_adder(a, b, carry, chained=not plain and bool(a[0] or b[0]))
            elif self.family == "xc7":
                # The column's LUT takes in the logic of both operands, but the chain needs one of them too.
                # Here and below, one net stands for the sum and the carry.
                total = carry = self.cell("carry", (self.differ(a, b), a, carry))
            else:
                # ECP5's columns come in pairs, which fill two LUTs and can invert but take in no other logic.
                carry = carry if place else self.cell("chain ends", [carry], _ECP5_CHAIN_ENDS)
                total = carry = self.cell("column", (a, given, carry), 0 if place % 2 else 2)
            sums.append(total)
        return [*sums, carry]

    def _full_adder(self, a: Bit, b: Bit, carry: Bit, chained: bool) -> tuple[Bit, Bit]:
        if chained:
            # iCE40's carry cell cannot invert, and shares its inputs with the column's LUT.
            a, b, carry = self.built(a), self.built(b), self.built(carry)
        total = self.gate(logic.PARITY, a, b, carry)
        if chained and (carry[0] or (a[0] and b[0])):
            following = self.cell("carry", (a, b, carry))
            self.column_sums[following[0][0]] = total
            return total, following
        return total, self.gate(logic.MAJORITY, a, b, carry)

    def all_of(self, bits: Sequence[Bit]) -> Bit:
        return reduce(lambda a, b: self.gate(logic.AND, a, b), bits, HIGH)

    def equal(self, a: Word, b: Word) -> Bit:
        return self.all_of([self.gate(logic.SAME, x, y) for x, y in zip_longest(a, b, fillvalue=LOW)])

    def _ripple(self, columns: Sequence[tuple[Bit, Bit]], carry: Bit) -> Bit:
        for a, b in columns:
            carry = self.gate(logic.MAJORITY, a, inverse(b), carry)
        return carry

    def at_least(self, a: Word, b: Word) -> Bit:
        columns = list(zip_longest(*self._narrowed(trimmed(a), trimmed(b)), fillvalue=LOW))
        against_constant = not all(any(bit[0] for bit in word) for word in (a, b))
        if against_constant and len(columns) <= self.lut_inputs:
            return self._ripple(columns, HIGH)
        if self.family != "xc7":
            # A carry leaves ECP5's chain only after a pair of columns.
            odd = self.family == "ecp5" and len(columns) > _LONGEST_WITHOUT_CHAIN["ecp5"] and len(columns) % 2
            carry = self._chain(columns, HIGH, True, len(columns) - odd)[-1]
            return self._ripple(columns[-1:], carry) if odd else carry
        # Each group of columns that fills a LUT says whether it is greater, and whether it is equal.
        size = self.lut_inputs // (1 if against_constant else 2)
        groups = [columns[start : start + size] for start in range(0, len(columns), size)]
        carry = HIGH
        for group in groups:
            greater, same = (
                self._ripple(group, LOW),
                self.all_of([self.gate(logic.SAME, *pair) for pair in group]),
            )
            if len(groups) > _LONGEST_WITHOUT_CHAIN["xc7"]:
                carry = self.cell("carry", (greater, same, carry))
            else:
                carry = self.gate(logic.MUX, same, carry, greater)
        return carry

    def lut(self, table: int, inputs: Word, size: float = 1) -> Bit:
        if len(inputs) > self.lut_inputs:
            return self._tree(inputs, [table >> row & 1 for row in range(1 << len(inputs))])[0]
        self.tables.add(bit := self.gate(table, *inputs))
        self.sizes[bit] = size
        return bit

    def table(self, address: Word, words: Sequence[int]) -> Word:
        """Synthesis collapses two narrow tables in a row into one, and trims a longer row."""
        bits, key = max(words).bit_length(), tuple(address)
        share = _SHARE_IN_A_ROW if key in self._apart or key in self._firsts else 1
        apart = padded(self._tree(self._apart.get(key, address), words, share), bits)
        if key in self._apart:
            self._apart[tuple(apart)] = apart
        elif first := self._firsts.get(key):
            joined = [words[min(word, len(words) - 1)] for word in first[1]]
            result = padded(self._tree(first[0], joined), bits)
            self._apart[tuple(result)] = apart
            return result
        elif len(address) <= self.lut_inputs + 2:
            self._firsts[tuple(apart)] = address, words
        return apart

    def _tree(self, address: Word, words: Sequence[int], share: float = 1) -> Word:
        """A tree of multiplexers for each bit, with equal branches shared. Missing words may be anything."""
        address, _ = self._narrowed(address[: (len(words) - 1).bit_length()], [])
        wide = len(address) > self.lut_inputs
        branches: dict[str, Bit] = {"0": LOW, "1": HIGH}

        def branch(column: str) -> Bit:
            if column not in branches:
                level = (len(column) - 1).bit_length() - 1
                low, high = branch(column[: 1 << level]), branch(column[1 << level :])
                if not wide:
                    branches[column] = self.gate(logic.MUX, address[level], high, low)
                elif low == high:
                    branches[column] = low
                else:
                    # Synthesis rebuilds such a tree at will, but its size follows the tree's.
                    kind = _BRANCHES[min(level, len(_BRANCHES) - 1) if low[0] and high[0] else min(level, 2)]
                    branches[column] = self.cell(kind, (address[level], high, low), share)
            return branches[column]

        bits = max(*words, 1).bit_length()
        digits = "".join(f"{word:0{bits}b}" for word in words[: 1 << len(address)])
        columns = [digits[bits - 1 - place :: bits] for place in range(bits)]
        if len(address) == self.lut_inputs == 6:
            # Synthesis often fails to see that so tangled a function is one LUT.
            for column in columns:
                leaves = {column[start : start + 16] for start in range(0, len(column), 16)}
                self.sizes[branch(column)] = 1 + _LUTS_A_LEAF * sum(len(set(leaf)) > 1 for leaf in leaves)
        return list(map(branch, columns))
