//! Says when audits show that a bound is broken, however often it is asked.
//!
//! It bets against the bound on every audit, with a small new stake each time, since the change may
//! begin at any of them (Shin, Ramdas and Rinaldo, 2022). The stakes add up to one and no bet gains
//! on average while the bound holds, so the chance that the wealth ever reaches 1 / risk is at most
//! that risk.

/// Each bet is that losses are this many times as frequent as is allowed.
const EXCESSES: [f64; 3] = [1.4, 3.0, 10.0];
/// Half of the stakes go to this many first audits.
const EARLY_AUDITS: f64 = 1000.0;
/// Odds of twenty to one against the bound are worth a closer look.
const SUSPICIOUS_ODDS: f64 = 20.0;

#[derive(Clone)]
pub(super) struct Alarm {
    risk: f64,
    audits: f64,
    wealth: [f64; EXCESSES.len()],
    /// Of the mildest bet, since the audit that makes them highest.
    odds: f64,
}

impl Alarm {
    pub(super) fn new(risk: f64) -> Self {
        Self { risk, audits: 0.0, wealth: [0.0; _], odds: 1.0 }
    }

    /// `allowed` is the highest chance of a loss that the bound leaves an audit. Returns whether it
    /// rings, after which it starts afresh.
    pub(super) fn hear(&mut self, is_lost: bool, allowed: f64) -> bool {
        if allowed >= 1.0 {
            return false;
        }
        let age = EARLY_AUDITS + self.audits;
        let stake = EARLY_AUDITS / (age * (age + 1.0)) / EXCESSES.len() as f64;
        self.audits += 1.0;
        let gains = EXCESSES.map(|excess| {
            let feared = (excess * allowed).min((1.0 + allowed) / 2.0);
            if is_lost { feared / allowed } else { (1.0 - feared) / (1.0 - allowed) }
        });
        self.wealth.iter_mut().zip(gains).for_each(|(it, gain)| *it = (*it + stake) * gain);
        self.odds = (self.odds * gains[0]).max(1.0);
        let rings = self.wealth.iter().sum::<f64>() >= 1.0 / self.risk;
        if rings {
            (self.wealth, self.odds) = ([0.0; _], 1.0);
        }
        rings
    }

    pub(super) fn is_suspicious(&self) -> bool {
        self.odds > SUSPICIOUS_ODDS
    }
}
