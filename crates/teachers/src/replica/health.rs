//! The router's view of one replica, and every way in which it changes.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Health {
    Healthy,
    /// A probe is late. Its calls go on, and are repeated on a healthy replica if there is one.
    Slow,
    /// It finishes its calls but wants no more.
    Draining,
    /// It refused or dropped a connection, or has never answered.
    Down,
    /// Its calls are abandoned.
    Hung,
    WrongLabels,
    /// Its model is not one that the certificate covers.
    WrongModel,
    /// It answers, but is no `bert-fallback`.
    WrongProtocol,
}

/// Probes never wait for the model's queue, which is how a busy replica differs from a hung one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    ProbeAnswered { serving: bool },
    ProbeLate,
    ProbeTimedOut,
    ConnectionFailed,
    OtherLabels,
    OtherModel,
    OtherProtocol,
}

impl Health {
    pub(crate) const ALL: [Self; 8] = [
        Self::Healthy,
        Self::Slow,
        Self::Draining,
        Self::Down,
        Self::Hung,
        Self::WrongLabels,
        Self::WrongModel,
        Self::WrongProtocol,
    ];

    pub(super) fn after(self, event: Event) -> Self {
        match (self, event) {
            (_, Event::ProbeAnswered { serving: true }) => Self::Healthy,
            (_, Event::ProbeAnswered { serving: false }) => Self::Draining,
            (_, Event::OtherLabels) => Self::WrongLabels,
            (_, Event::OtherModel) => Self::WrongModel,
            (_, Event::OtherProtocol) => Self::WrongProtocol,
            (_, Event::ConnectionFailed) => Self::Down,
            (Self::Healthy | Self::Slow | Self::Draining, Event::ProbeLate) => Self::Slow,
            (Self::WrongLabels | Self::WrongModel | Self::WrongProtocol, Event::ProbeLate) => self,
            // One that was down and now takes connections in silence is still loading.
            (Self::Down | Self::Hung, Event::ProbeLate) | (_, Event::ProbeTimedOut) => Self::Hung,
        }
    }

    /// Lower is better; `None` is never called. A replica that is down is a last resort, since it
    /// may be back before its next probe, and otherwise fails at once.
    pub(crate) fn preference(self) -> Option<u8> {
        match self {
            Self::Healthy => Some(0),
            Self::Slow => Some(1),
            Self::Draining | Self::Down => Some(2),
            Self::Hung | Self::WrongLabels | Self::WrongModel | Self::WrongProtocol => None,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Slow => "slow",
            Self::Draining => "draining",
            Self::Down => "down",
            Self::Hung => "hung",
            Self::WrongLabels => "wrong_labels",
            Self::WrongModel => "wrong_model",
            Self::WrongProtocol => "wrong_protocol",
        }
    }
}
