"""The learners and their test."""
