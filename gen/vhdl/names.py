"""Users' text as VHDL identifiers and comments."""

import re
import unicodedata
from functools import lru_cache

from netlathe.reference.errors import InputError

_MAX_LENGTH = 40
# The top's name stands alone in VHDL and in exported Verilog; every other name has a prefix or a suffix.
_RESERVED = frozenset(
    """
    abs access after alias all and architecture array assert assume attribute begin block body buffer bus case
    component configuration constant context cover default disconnect downto else elsif end entity exit fairness
    file for force function generate generic group guarded if impure in inertial inout is label library linkage
    literal loop map mod nand new next nor not null of on open or others out package parameter port postponed
    private procedure process property protected pure range record register reject release rem report restrict
    return rol ror select sequence severity shared signal sla sll sra srl strong subtype then to transport type
    unaffected units until use variable view vmode vpkg vprop vunit wait when while with xnor xor
    assume_guarantee restrict_guarantee inherit
    ieee std work natural positive integer boolean true false signed unsigned resize std_logic std_logic_vector
    to_integer to_signed to_unsigned rising_edge shift_left shift_right aclk aresetn

    always assign automatic buf bufif0 bufif1 casex casez cell cmos config deassign defparam design disable edge
    endcase endconfig endfunction endgenerate endmodule endprimitive endspecify endtable endtask event forever fork
    genvar highz0 highz1 ifnone incdir include initial input instance join large liblist localparam macromodule
    medium module negedge nmos noshowcancelled notif0 notif1 output pmos posedge primitive pull0 pull1 pulldown
    pullup pulsestyle_ondetect pulsestyle_onevent rcmos real realtime reg repeat rnmos rpmos rtran rtranif0
    rtranif1 scalared showcancelled small specify specparam strong0 strong1 supply0 supply1 table task time tran
    tranif0 tranif1 tri tri0 tri1 triand trior trireg uwire vectored wand weak0 weak1 wire wor

    accept_on always_comb always_ff always_latch before bind bins binsof bit bool break byte chandle checker class
    clocking const constraint continue covergroup coverpoint cross dist do endchecker endclass endclocking endgroup
    endinterface endpackage endprogram endproperty endsequence enum eventually expect export extends extern final
    first_match foreach forkjoin global iff ignore_bins illegal_bins implements implies import inside int
    interconnect interface intersect join_any join_none let local logic longint matches modport nettype nexttime
    packed priority program rand randc randcase randsequence ref reject_on s_always s_eventually s_nexttime s_until
    s_until_with shortint shortreal soft solve static string struct super sync_accept_on sync_reject_on tagged this
    throughout timeprecision timeunit typedef union unique unique0 until_with untyped var virtual void wait_order
    weak wildcard within wreal
    """.split()
)


def is_reserved(name: str) -> bool:
    """Whether the name is a keyword of VHDL or Verilog, or one that every core uses."""
    return name.lower() in _RESERVED


@lru_cache
def slug(text: str) -> str:
    """The text's ASCII letters and digits, with single underscores between; it may be empty."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[a-z0-9]+", plain.lower()[:_MAX_LENGTH]))


def comment(text: str) -> str:
    """The text on one line of printable ASCII."""
    return text.encode("unicode_escape").decode("ascii")


def top_name(wanted: str | None, file_stem: str) -> str:
    """The name that the user asked for, or one made from the model's file."""
    if wanted is None:
        name = slug(file_stem)
        return name if name[:1].isalpha() and not is_reserved(name) else f"net_{name}".rstrip("_")
    if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9]){0,63}", wanted) or is_reserved(wanted):
        raise InputError(
            f'--name "{comment(wanted)}" is reserved in VHDL or Verilog, or is not an identifier.\n'
            f'Use a letter, then letters, digits and single underscores, such as "{top_name(None, wanted)}".'
        )
    # VHDL ignores letter case, and GHDL's Verilog is in lower case.
    return wanted.lower()


class Names:
    """Hands out identifiers that differ from each other, in any letter case."""

    def __init__(self, *taken: str) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, prefix: str, text: str = "") -> str:
        name = base = f"{prefix}_{slug(text)}".strip("_")
        while name in self._uses:
            self._uses[base] += 1
            name = f"{base}_{self._uses[base]}"
        self._uses[name] = 1
        return name
