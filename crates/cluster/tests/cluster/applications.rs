//! Placement, the services, and logins.

use super::*;
use upshift_cluster::RegistryStorage;

const CLASSIC: &str = "[masters]\nm\n[etcd]\nm\n[nodes]\nm\ni[1:2] openshift_node_labels=region=infra\nn openshift_node_labels=region=app\n[all:vars]\n";
const HASH: &str = "$apr1$saltsalt$0123456789012345678901";

fn classic(rest: &str) -> Reading {
    read(&format!("{CLASSIC}{rest}\n"))
}

fn nodes_where(cluster: &Cluster, holds: fn(&Node) -> bool) -> String {
    let hosts = cluster.nodes().filter(|host| host.node.as_ref().is_some_and(holds));
    Vec::from_iter(hosts.map(|host| host.name.as_str())).join(" ")
}

/// The nodes that are kept from applications, those for the router, and those for the registry.
fn placement(reading: Reading) -> [String; 3] {
    let cluster = sound(reading);
    [|node: &Node| node.infra_only, |node: &Node| node.router, |node: &Node| node.registry]
        .map(|holds| nodes_where(&cluster, holds))
}

#[test]
fn services_go_to_infra_nodes_and_applications_elsewhere_if_there_is_an_elsewhere() {
    assert_eq!(placement(classic("")), ["i1 i2"; 3]);
    assert_eq!(placement(read("[masters]\nm\n")), ["", "m", "m"]);
    assert_eq!(
        placement(read("[masters]\nm\n[nodes]\ni openshift_node_labels=region=infra\n")),
        ["", "i", "i"]
    );
    assert_eq!(placement(small("")), [""; 3]);
    assert_eq!(
        placement(classic("openshift_router_selector=region=app\nopenshift_hosted_manage_registry=no")),
        ["i1 i2", "n", ""]
    );
    assert_eq!(
        placement(classic("osm_default_node_selector=region=infra\nopenshift_hosted_router_replicas=0")),
        ["", "", "i1 i2"]
    );
}

#[test]
fn what_cannot_be_as_asked_is_said() {
    only(&small("openshift_master_default_subdomain=apps.test"), "selector-matches-nothing");
    only(&classic("osm_default_node_selector=region=moon"), "selector-matches-nothing");
    only(&classic("openshift_hosted_registry_replicas=2"), "replicas-reduced");
    let on_nfs = classic("openshift_hosted_registry_storage_kind=nfs");
    assert!(only(&on_nfs, "no-equivalent").message.contains("one node's disk"));
    let crowded = read("[masters]\nm openshift_master_api_port=443\n");
    assert_eq!(only(&crowded, "router-port-taken").hosts, ["m"]);
    assert!(!sound(crowded).has_router());
}

#[test]
fn bad_settings_of_the_services_are_errors() {
    let s3 = "openshift_hosted_registry_storage_kind=object\nopenshift_hosted_registry_storage_provider=s3\n";
    let cases = [
        ("openshift_hosted_registry_storage_hostpath_path=/srv/../etc", "invalid-value"),
        ("openshift_hosted_registry_storage_hostpath_path=/", "invalid-value"),
        ("upshift_registry_users={'ci': 'plain'}", "invalid-value"),
        ("osm_default_node_selector=a b=c", "invalid-label"),
        (
            "osm_default_node_selector=region=infra\nosm_api_server_args={'disable-admission-plugins': ['PodNodeSelector']}",
            "conflicting-values",
        ),
        ("upshift_manifests=/no/such/file", "file-unreadable"),
        ("upshift_manifests=/dev/zero", "file-unreadable"),
        (s3, "invalid-value"),
    ];
    for (line, id) in cases {
        assert_eq!(errors(&classic(line)), id, "{line}");
    }
    let whole = "openshift_hosted_registry_storage_s3_bucket=b\nopenshift_hosted_registry_storage_s3_region=r\nopenshift_hosted_registry_replicas=2";
    let registry = sound(classic(&format!("{s3}{whole}"))).applications.registry;
    assert!(matches!(registry.storage, RegistryStorage::S3(_)) && registry.replicas == 2);
}

#[test]
fn a_broken_manifest_is_named_with_its_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "kind: A\r\nvalues: [=]\r\n---\r\nkind: B\r\n\tname: x\r\n").unwrap();
    let reading = small(&format!("upshift_manifests={}", file.path().display()));
    assert_eq!(only(&reading, "manifest-syntax").source.as_ref().unwrap().line, 5);
}

#[test]
fn an_htpasswd_file_is_read_as_saved_and_unusable_accounts_are_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}ann:{HASH}\r\n\r\n# gone\r\nbo:hunter2\r\nhunter2\r\n")).unwrap();
    let reading = small(&format!(
        "openshift_master_identity_providers=[{{'kind': 'HTPasswdPasswordIdentityProvider'}}]\n\
        openshift_master_htpasswd_file={}\nopenshift_master_htpasswd_users={{'cy': '{HASH}', 'system:admin': '{HASH}'}}",
        file.path().display()
    ));
    let unusable = reading.findings.iter().filter(|finding| finding.id == "account-unusable");
    assert_eq!(Vec::from_iter(unusable.map(|finding| finding.source.as_ref().unwrap().line)), [4, 5, 11]);
    assert!(!format!("{:?}", reading.findings).contains("hunter2"));
    assert_eq!(Vec::from_iter(sound(reading).login.users.into_keys()), ["ann", "cy"]);
}

fn provider(fields: &str) -> Reading {
    small(&format!("openshift_master_identity_providers=[{{'name': 'p', {fields}}}]"))
}

#[test]
fn a_provider_is_kept_whole_or_not_at_all() {
    let ldap = "'kind': 'LDAPPasswordIdentityProvider', 'url': 'ldap://d:389/ou=Our%20People?cn?one?memberOf=cn=k8s'";
    let directory = sound(provider(ldap)).login.directory.unwrap();
    assert_eq!(
        [directory.base, directory.attribute, directory.scope, directory.filter],
        ["ou=Our People", "cn", "one", "(memberOf=cn=k8s)"]
    );
    assert!(directory.start_tls);
    only(&provider(&format!("{ldap}, 'insecure': 'true'")), "login-unencrypted");

    let openid = "'kind': 'OpenIDIdentityProvider', 'clientID': 'c'";
    let keycloak =
        format!("{openid}, 'urls': {{'authorize': 'https://sso/realms/a/protocol/openid-connect/auth'}}");
    assert_eq!(sound(provider(&keycloak)).login.issuers[0].url, "https://sso/realms/a");
    assert!(!sound(provider("'kind': 'AllowAllPasswordIdentityProvider'")).login.takes_passwords());

    let lost = [
        format!("{ldap}, 'mappingMethod': 'lookup'"),
        format!("{ldap}, 'bindDN': 'cn=x', 'bindPassword': {{'env': 'X'}}"),
        openid.to_owned(),
        format!("{openid}, 'issuer': 'http://sso'"),
        format!("{keycloak}, 'name': 'system'"),
        "'kind': 'GitHubIdentityProvider'".to_owned(),
    ];
    for fields in lost {
        assert_eq!(errors(&provider(&fields)), "login-lost", "{fields}");
    }
}
