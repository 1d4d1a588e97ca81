"""Loading, splitting and sampling labelled images."""
