"""OpenFlow 1.3: its bytes, the frames inside them, and how our signaling maps to it."""
