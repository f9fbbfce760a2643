"""How long each command keeps its user waiting."""
