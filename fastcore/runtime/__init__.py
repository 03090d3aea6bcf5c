"""What the loops stand on: threads, checked memory, and X as the kernels see it. It knows no model."""

import os

register_at_fork = getattr(os, "register_at_fork", lambda **_: None)  # Windows has no fork
