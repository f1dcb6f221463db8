//! Keeps the host's name modules out of upshift's static programs.
//!
//! A static glibc loads whichever modules `/etc/nsswitch.conf` names. They are built for the host's own
//! glibc, and systemd's crash at once. So names come from `/etc/hosts` and DNS alone, as they do for pods.

use anyhow::{Result, ensure};
use std::ffi::{c_char, c_int};

/// The same choice, as `getent` takes it.
pub const FOR_GETENT: &str = "--service=hosts:files dns";

/// Must come before any thread is started.
#[allow(unsafe_code)]
pub fn use_built_in_sources() -> Result<()> {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in
        [(c"hosts", c"files dns"), (c"services", c"files"), (c"passwd", c"files"), (c"group", c"files")]
    {
        // SAFETY: both are static C strings, and no other thread can be looking anything up.
        let failed = unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) } != 0;
        ensure!(!failed, "cannot choose the sources of {database:?}");
    }
    Ok(())
}
