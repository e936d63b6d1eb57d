use emb_gam_core::AtomicFile;
use emb_gam_data::Column;

pub(super) trait Encoder: Send {
    /// Every call has the same fields.
    fn write(&mut self, columns: &[Column]) -> anyhow::Result<()>;

    /// Also gives what the user should be told.
    fn finish(self: Box<Self>) -> anyhow::Result<(AtomicFile, Option<String>)>;
}
