//! From a described cluster to a running one.
//!
//! A [`Fleet`] reaches the hosts, and a [`Survey`] says what is on them. A [`Site`] joins that to the
//! inventory, and [`Live`] adds what the running cluster says. From those, [`checks`] and [`plan()`]
//! decide without touching a host, and [`run()`] carries the plan out.

pub mod backup;
pub mod checks;
mod components;
mod guards;
mod harms;
pub mod history;
mod intent;
mod kubeconfig;
mod link;
mod pki;
mod plan;
mod record;
mod release;
mod run;
#[cfg(test)]
mod simulation;
mod site;
pub mod status;
mod survey;
mod upkeep;
#[cfg(test)]
pub(crate) mod written;

pub use components::restore::Restore;
pub use guards::refusals;
pub use intent::{Intent, Rotated, Rotation};
pub use kubeconfig::{document as kubeconfig_document, for_operator as kubeconfig};
pub use link::{ASKPASS_VARIABLE, AgentProgram, Fleet};
pub use pki::census::{Census, Certificate, State as CertificateState};
pub use plan::{Difference, Phase, Plan, Step, plan};
pub use release::numbers as version_numbers;
pub use run::{Event, Outcome, StepResult, run};
pub use site::Site;
pub use survey::{Live, Survey};
pub use upkeep::uninstall::left_behind;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic on one host's thread is reported once, where that thread is joined.
fn guard<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    // Unlike sha2, this has vector code for processors that lack SHA instructions.
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes.as_ref()))
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}
