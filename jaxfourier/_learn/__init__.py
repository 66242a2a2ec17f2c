"""The learners and the regression."""
