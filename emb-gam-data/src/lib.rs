//! Reads texts and labels from the files that users have.
