"""The loops that are not LSPI's, and the report that every loop gives."""
