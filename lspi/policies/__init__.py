"""Everything that chooses actions, behind one interface."""
