"""Race the candidates of a search."""
