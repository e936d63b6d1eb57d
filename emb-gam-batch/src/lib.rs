//! Answers columns and files of texts, for the command line and Python.
