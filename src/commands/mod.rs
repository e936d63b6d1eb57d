//! One module per subcommand, each with its `Args` and `run`.
