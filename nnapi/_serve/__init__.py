"""The WebNN polyfill: JavaScript whose calls are validated and run here."""
