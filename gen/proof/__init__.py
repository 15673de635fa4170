"""Proving how far an integer program can be from its float model, for every input code in given ranges.

`tape.py` bounds values over boxes of inputs, by the rules in `floats.py`, `fuzzy.py` and `integers.py`. `pairing.py`
lets it bound the difference between the two networks directly. `branching.py` splits the boxes until that is enough.
Where that takes millions, `stages.py` turns a tape of ReLUs into a form that `zonotopes.py` bounds more quickly.
"""
