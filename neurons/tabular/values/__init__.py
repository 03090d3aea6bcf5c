"""From cells to canonical values: a value has one meaning, whatever file, frame or record it came in."""

from .column import Column, canonical
from .spellings import Vocabulary
from .words import Words

__all__ = ["Column", "Vocabulary", "Words", "canonical"]
