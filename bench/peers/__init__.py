"""The other libraries, each written once. Every function imports its library itself, in the entrant's own process."""
