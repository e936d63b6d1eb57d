//! Where things that can be made again are kept.

/// The user's folder for one kind of them. It may not exist yet.
pub fn cache_folder(kind: &str) -> std::path::PathBuf {
    dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("emb-gam").join(kind)
}
