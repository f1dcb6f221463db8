//! A kubelet renews its own certificates. upshift issues them only when it cannot, or when asked to.

use crate::pki::{self, Request, Usage};
use crate::plan::{Desired, Planner, Task};
use crate::site::KUBELET_CERTIFICATE;
use time::Duration;
use upshift_findings::{Finding, Secret};
use upshift_protocol::Change;
use upshift_protocol::paths::KUBELET_SERVING;

/// As long as those that the controller manager signs by default.
const LIFETIME: Duration = Duration::days(365);

/// Part of the kubelet's own step, since it will not start with an expired certificate.
pub fn reissue(planner: &Planner, step: &mut Desired) -> Result<(), Finding> {
    let (machine, ca, now) = (step.machine, &planner.authority.cluster, planner.site.survey.now);
    let names = [machine.name.clone(), machine.address.to_string()];
    for (link, usage) in
        [(KUBELET_CERTIFICATE, Usage::Client), (KUBELET_SERVING, Usage::Server(names.into()))]
    {
        let Some(held) = machine.facts.installed.certificates.get(link) else { continue };
        let why = match pki::expiry(held) {
            None => ", which cannot be read",
            Some(end) if end <= now => ", which has expired",
            _ if !ca.has_issued(held) => ", which is from another CA",
            _ if planner.mode.renews_certificates => "",
            _ => continue,
        };
        let request =
            Request { usage, ..Request::client(format!("system:node:{}", machine.name), "system:nodes") };
        let (certificate, key) = ca.issue(&request, now, LIFETIME)?;
        // The kubelet renews only where it finds a link, which it then points at a file of its own.
        let file = link.replace("-current", "-upshift");
        step.must_change(format!("renew {link}{why}"));
        // Apart from the step's own files, since a rollback must not leave the link leading nowhere.
        step.first(Task::Change(vec![
            Change::Stamp { step: "kubelet".to_owned(), fingerprint: String::new() },
            Change::Write {
                path: file.clone(),
                content: Secret::new(certificate + key.expose()),
                mode: 0o600,
                owner: None,
            },
            Change::run(["ln", "-sfn", &file, link]),
        ]));
    }
    Ok(())
}
