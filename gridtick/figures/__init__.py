"""Charts and figures. `charts` describes one as data, and `drawing` draws it.

Importing `drawing` imports matplotlib, which takes about 0.3 s and 20 MB.
"""
