"""What things cost in LUTs, for the choices that are made before there is a netlist to estimate.

These prices only steer: every size that is reported comes from `netlist/mapping.py`, which packs the real cells. A
price is *counted* from the logic that is built, or is a *rough* figure, chosen by hand for the small cores that it
gave. A width moves by only one bit when its price is four times too high or too low.
"""

from netlathe.reference.design import Resources

# Sums. An adder takes one LUT for each bit in which its operands overlap.
ADDER_TERM = 0.5  # rough; beyond one LUT a bit, for the carries that lengthen the adders after it
SUMMED_BIT = 1.0  # counted; one more bit of a value that is added once
COMPARED_BIT = 2.0  # counted; a comparator's LUT and a multiplexer's, in an arg-max or an arg-min
CLIPPED_NEURON = 4.0  # counted; the saturation of a neuron of about three bits, and its overflow test
CLAMP_TEST = 2.0  # counted; the tests at both ends of a range, beyond one LUT for each bit that is kept
SQUARED_BIT = 8.0  # rough; one more bit of a value that is squared
MULTIPLIED_BIT = 12.0  # counted; a row of partial products with a factor of seven or eight bits
STORED_BIT = 0.25  # rough; a bit of a weight in a folded core, for its memory and its multiplier
READ_BIT = 0.4  # rough; one more bit of an input, for each digit that reads it, since many share their adders
USUAL_WEIGHT = 5.0  # counted; one signed digit on an input of four or five bits

# Outputs.
OUTPUT_BIT = 2.0  # counted; its last adder and its saturation
TABULATED_OUTPUT_BIT = 150.0  # rough; a further bit roughly doubles the table that gives it

# Tables.
RECTIFIED_BIT = 4.0  # rough; one more bit of a smooth rectifier's sum, for its gate, its adder and its table
TABLE_WORD_BIT = 3.0  # counted; one more bit of each word, in a table of seven or eight address bits
PARTIAL_PRODUCT = 1.6  # counted; an AND gate and an adder's bit, partly merged, in an interpolator
# Rough; times the LUTs that hold a table of over 64 words, since synthesis does not pack it so well.
DEEP_TABLE = 2.0
EXPONENT_BIT = 4.0  # rough; one more address bit of a kernel's exponential, in the sums that make it

# Table networks, by the inputs of a LUT.
COUNTED_VOTE = {6: 0.9, 4: 1.7}  # counted; each vote beyond the ones in the binary form of their number
COUNT_BIT = {6: 1.3, 4: 2.0}  # counted; a bit of each count but the first, in the arg-max

# Fuzzy systems. The first four are the cost of one more bit.
FUZZY_TERM_BIT = 12.0  # rough; of an input, for each of its terms
FUZZY_RULE_BIT = 4.0  # rough; of the strengths, for each rule
FUZZY_AREA_BIT = 14.0  # rough; of the strengths, for each area under the output's terms
QUOTIENT_BIT = 45.0  # rough; one more row of a divider
FUZZY_OVERLAP = 10.0  # set low, since leaving an overlap out makes the worst error far above the RMS error
FUZZY_STRIP = 30.0  # rough; one more strip of a centroid

# Folded cores.
SWEEP = 24  # counted; a sweep's counter, timing and multiplexer
SWEPT_VARYING_BIT = 5  # rough; a bit of a constant that differs from lane to lane, once it is swept
LANE_ADDRESS_BIT = 6  # rough; to saturate and to offset a table's address, lane by lane

# Hard blocks.
DSP = 200  # counted; about the share of a part's LUTs that goes with each block
BLOCK_RAM = 150  # likewise
# In choosing between forms of one memory; set low, since tables belong in block RAM.
BLOCK_RAM_FOR_A_TABLE = 64
SCARCE_BLOCK_RAMS = 400, 4000  # tried in turn where a core would take too many at that price

# Rough, by family. An iCE40 cell that holds only a flip-flop has lost its LUT; xc7 has two flip-flops for each.
FLIP_FLOP = {"xc7": 0.08, "ecp5": 0.2, "ice40": 0.5}


def of(cost: Resources, family: str) -> float:
    return cost.lut + FLIP_FLOP[family] * cost.ff + DSP * cost.dsp + BLOCK_RAM * cost.bram
