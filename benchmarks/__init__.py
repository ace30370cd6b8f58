"""Speed and memory, measured against their targets. docs/performance.md has the method."""
