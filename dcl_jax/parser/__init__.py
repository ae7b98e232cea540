"""The program parser (appendix D)."""
