"""Tests that need private names. They change with the modules that they test."""
