//! The gRPC services and their messages.

/// `embgam.v1`: the router.
pub mod v1 {
    tonic::include_proto!("embgam.v1");

    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("v1");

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
            }
        }
    }
}

/// `embgam.fallback.v1`: the transformer behind the router.
pub mod fallback {
    tonic::include_proto!("embgam.fallback.v1");

    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("fallback");

    /// On replies, so that an answer proves which model gave it, and says how many cores it has.
    #[doc(hidden)]
    pub const FINGERPRINT_HEADER: &str = "x-embgam-fingerprint";
    #[doc(hidden)]
    pub const CORES_HEADER: &str = "x-embgam-cores";
    /// Only on the replies of a multi-label model.
    #[doc(hidden)]
    pub const MULTI_LABEL_HEADER: &str = "x-embgam-multi-label";
    /// On requests: the milliseconds after which the caller wants the part that is finished.
    #[doc(hidden)]
    pub const PATIENCE_HEADER: &str = "x-embgam-patience-ms";
}

/// The Open Inference Protocol.
pub mod inference {
    tonic::include_proto!("inference");

    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("inference");
}
