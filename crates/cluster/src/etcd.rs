//! etcd's quota, flags and snapshots.

use crate::flags;
use crate::model::{Etcd, Flags, Snapshots};
use crate::reader::Reader;
use crate::syntax;
use upshift_findings::id;

/// The starts of the flags that say who a member is, where its data is, and whom it trusts.
const OWNED: &str = "name data-dir wal-dir config-file listen- advertise- initial-cluster initial-advertise- \
    discovery force-new-cluster cert-file key-file trusted-ca-file client-cert- client-key-file auto-tls peer-";

pub fn read(reader: &Reader) -> Etcd {
    Etcd {
        quota_bytes: reader.shared("etcd_quota_backend_bytes").parsed().unwrap_or_default(),
        flags: extra_flags(reader),
        snapshots: Snapshots {
            every_hours: reader.shared("upshift_etcd_snapshot_hours").parsed().unwrap_or_default(),
            keep: reader.shared("upshift_etcd_snapshots_kept").parsed().unwrap_or_default(),
        },
    }
}

fn extra_flags(reader: &Reader) -> Flags {
    let (setting, mut extra) = (reader.shared("upshift_etcd_args"), Flags::new());
    for (written, value) in flags::all(&setting) {
        let name = written.trim_start_matches('-').replace('_', "-");
        let about = format!("etcd --{}", setting.show(name.escape_debug()));
        let is_word =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let texts: Option<Vec<_>> = syntax::items(&value).iter().map(syntax::line).collect();
        let owned = || setting.error(id::FLAG_OWNED, format!("{about} is set by upshift"));
        if name == "quota-backend-bytes" {
            reader.report(owned().fix("Set etcd_quota_backend_bytes instead."));
        } else if OWNED.split(' ').any(|start| name.starts_with(start)) {
            reader.report(owned().fix("Remove it."));
        } else if let Some(texts) = texts.filter(|texts| is_word && !texts.is_empty()) {
            extra.insert(name, vec![texts.join(",")]);
        } else {
            let finding = setting.invalid(format!("{about} must be one word with a one-line value"));
            reader
                .report(finding.fix("Write it like {'heartbeat-interval': 250, 'election-timeout': 2500}."));
        }
    }
    extra
}
