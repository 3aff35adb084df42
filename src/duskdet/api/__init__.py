"""The verbs, one module each. Those that need torch import it only when called."""
