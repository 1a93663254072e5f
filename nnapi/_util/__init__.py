"""Small helpers that know nothing of WebNN, and that every layer may use."""
