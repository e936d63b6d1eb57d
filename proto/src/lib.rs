//! The gRPC services and their messages.

/// `embgam.v1`: the router.
pub mod v1 {
    include!("../generated/embgam.v1.rs");

    pub const DESCRIPTORS: &[u8] = include_bytes!("../generated/embgam.v1.bin");

    impl Route {
        /// The spelling in JSON and in metric labels.
        pub fn name(self) -> &'static str {
            match self {
                Self::Unspecified => "unspecified",
                Self::Dictionary => "dictionary",
                Self::Fallback => "fallback",
                Self::Degraded => "degraded",
                Self::Student => "student",
                Self::Abstained => "abstained",
                Self::Unanswered => "unanswered",
                Self::Remembered => "remembered",
                Self::Corrected => "corrected",
            }
        }
    }
}

/// `embgam.fallback.v1`: the transformer behind the router.
pub mod fallback {
    include!("../generated/embgam.fallback.v1.rs");

    pub const DESCRIPTORS: &[u8] = include_bytes!("../generated/embgam.fallback.v1.bin");
}

/// The Open Inference Protocol.
pub mod inference {
    include!("../generated/inference.rs");

    pub const DESCRIPTORS: &[u8] = include_bytes!("../generated/inference.bin");
}
