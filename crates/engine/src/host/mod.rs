//! The ways to put something on a host, which the platform and the components share.

pub mod proxy;
pub mod selinux;
pub mod service_pod;
pub mod static_pod;
pub mod systemd;
