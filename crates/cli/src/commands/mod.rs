//! One module per subcommand, each with its `Args` and `run`.

pub(crate) mod bench;
pub(crate) mod check;
pub(crate) mod classify;
pub(crate) mod correct;
pub(crate) mod demo;
pub(crate) mod edit;
pub(crate) mod eval;
pub(crate) mod fit;
pub(crate) mod forget;
pub(crate) mod inspect;
pub(crate) mod learn;
pub(crate) mod rollback;
pub(crate) mod rules;
pub(crate) mod serve;
pub(crate) mod status;
pub(crate) mod tune;
