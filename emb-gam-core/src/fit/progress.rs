use super::error::FitError;

/// Hears of each stage of a fit and of the steps taken in it, and can stop it.
///
/// Fitting and training run on the rayon pool that they are called in.
pub trait Progress: Sync {
    fn start(&self, stage: &str, steps: usize);

    fn advance(&self, steps: usize);

    /// Asked often, from any thread. Once true, it must stay true.
    fn is_cancelled(&self) -> bool {
        false
    }

    fn check(&self) -> Result<(), FitError> {
        if self.is_cancelled() { Err(FitError::Cancelled) } else { Ok(()) }
    }
}

/// Shows nothing, and never cancels.
impl Progress for () {
    fn start(&self, _: &str, _: usize) {}

    fn advance(&self, _: usize) {}
}
