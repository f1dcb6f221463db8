//! The controller manager and the scheduler.

use super::{cluster_ca, host_files, with_kubeconfig};
use crate::host::static_pod::{self, StaticPod};
use crate::part;
use crate::pki::{Request, Usage};
use crate::plan::{Desired, Need, Phase, Planner};
use crate::site::{Machine, Site};
use serde_json::json;
use upshift_cluster::Flags;
use upshift_findings::Finding;
use upshift_protocol::Condition;
use upshift_protocol::paths::{self, FRONT_PROXY_CA};

pub const MANAGER_PORT: u16 = 10257;
pub const SCHEDULER_PORT: u16 = 10259;

struct Controller<'c> {
    name: &'static str,
    port: u16,
    flags: Vec<(&'static str, String)>,
    extra: &'c Flags,
    reads: Vec<String>,
}

pub fn manager<'a>(
    planner: &Planner<'a>,
    master: &'a Machine<'a>,
) -> Result<(Desired<'a>, Condition), Finding> {
    let (name, cluster) = (part::CONTROLLER_MANAGER.name(), planner.site.cluster);
    let mut step =
        planner.desire(master, Phase::ControlPlane, part::CONTROLLER_MANAGER, "Run the controller manager");
    // It signs kubelets' certificates, so this is the one CA key that a pod can read.
    step.file(&paths::key(paths::CLUSTER_CA), 0o600, planner.authority.cluster.key.expose());
    // It refuses a file of several CAs, which ca.crt is during a rotation.
    let signer = paths::certificate("signer");
    step.file(&signer, 0o644, &planner.authority.cluster.certificate);
    let flags = vec![
        ("allocate-node-cidrs", "true".to_owned()),
        ("cluster-cidr", cluster.network.pods.to_string()),
        ("node-cidr-mask-size", cluster.network.node_prefix.to_string()),
        ("service-cluster-ip-range", cluster.network.services.to_string()),
        ("cluster-signing-cert-file", signer),
        ("cluster-signing-key-file", paths::key(paths::CLUSTER_CA)),
        ("root-ca-file", cluster_ca()),
        ("service-account-private-key-file", paths::key("sa")),
        ("use-service-account-credentials", "true".to_owned()),
        ("controllers", "*,tokencleaner".to_owned()),
        // At the default rate, giving each controller its account holds up the first start for seconds.
        ("kube-api-qps", "100".to_owned()),
        ("kube-api-burst", "200".to_owned()),
    ];
    let reads = vec![paths::key("sa")];
    step.depends_on("keys", planner.authority.keys.number.to_string());
    Controller { name, port: MANAGER_PORT, flags, extra: &cluster.api.controller_flags, reads }
        .finish(step, planner.site)
}

pub fn scheduler<'a>(
    planner: &Planner<'a>,
    master: &'a Machine<'a>,
) -> Result<(Desired<'a>, Condition), Finding> {
    let (name, extra) = (part::SCHEDULER.name(), &planner.site.cluster.api.scheduler_flags);
    let step = planner.desire(master, Phase::ControlPlane, part::SCHEDULER, "Run the scheduler");
    Controller { name, port: SCHEDULER_PORT, flags: Vec::new(), extra, reads: Vec::new() }
        .finish(step, planner.site)
}

impl Controller<'_> {
    fn finish<'a>(self, mut step: Desired<'a>, site: &Site) -> Result<(Desired<'a>, Condition), Finding> {
        let Self { name, port, mut flags, extra, reads } = self;
        // Started before its API server, it would exit and then sit out the kubelet's back-off.
        step.needs([Need::Here(part::API_SERVER)]);
        let credential = name.trim_start_matches("kube-");
        let request = Request {
            usage: Usage::Both(["127.0.0.1".to_owned()].into()),
            ..Request::client(format!("system:{name}"), None)
        };
        let kubeconfig = with_kubeconfig(&mut step, site, credential, &request)?;
        flags.extend(
            ["kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"]
                .map(|flag| (flag, kubeconfig.clone())),
        );
        flags.extend([
            ("bind-address", "127.0.0.1".to_owned()),
            ("tls-cert-file", paths::certificate(credential)),
            ("tls-private-key-file", paths::key(credential)),
            ("tls-min-version", "VersionTLS12".to_owned()),
            ("client-ca-file", cluster_ca()),
            ("requestheader-client-ca-file", paths::certificate(FRONT_PROXY_CA)),
            ("profiling", "false".to_owned()),
            ("v", site.cluster.log_level.to_string()),
        ]);
        let pod = StaticPod {
            name,
            flags: static_pod::flags(flags, extra),
            environment: Vec::new(),
            reads: [
                reads,
                host_files(step.machine, extra),
                vec![cluster_ca(), paths::certificate(FRONT_PROXY_CA)],
            ]
            .concat(),
            writes: None,
            cpu: "100m",
            port,
            liveness: json!({"scheme": "HTTPS", "host": "127.0.0.1", "port": port, "path": "/healthz"}),
            readiness: None,
        };
        let started = pod.add_to(&mut step, site);
        Ok((step, started))
    }
}
