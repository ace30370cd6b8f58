"""The paper's simulator."""
