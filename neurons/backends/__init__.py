"""Where rows live, beyond arrays and memory maps."""
