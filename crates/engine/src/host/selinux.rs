//! SELinux's labels.

use crate::plan::Desired;

/// Gives new files the labels that the distribution's policy has for them.
pub fn relabel(step: &mut Desired, paths: &[&str]) {
    if step.machine.facts.system.selinux.is_some() {
        step.run(["restorecon", "-R", "-i"].into_iter().chain(paths.iter().copied()));
    }
}
