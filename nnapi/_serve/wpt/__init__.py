"""Runs the `webnn/` tests of a web-platform-tests checkout, unchanged, through the polyfill."""
