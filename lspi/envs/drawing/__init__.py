"""One `draw(domain, state)` for each domain, imported when first used."""
