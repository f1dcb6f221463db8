//! What the operator sees, whole. `INSTA_UPDATE=always cargo test -p upshift --test terminal` rewrites it.

use std::process::Command;

const HOSTS: &str = "[lb]\nfront\n[masters]\nm[1:3]\n[etcd]\nm[1:3]\n[nodes]\nm[1:3]\n\
    i1 openshift_node_group_name=node-config-infra\nn[1:2]\n[all:vars]\nopenshift_master_default_subdomain=apps.test\n";

#[track_caller]
fn assert_shows(name: &str, arguments: &str, variables: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("hosts"), format!("{HOSTS}{variables}")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_upshift"));
    let ran = command.args(arguments.split(' ')).current_dir(&folder).env_clear().output().unwrap();
    let [out, err] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    // The default release nears its end in time.
    let err =
        String::from_iter(err.split_inclusive("\n\n").filter(|finding| !finding.contains("[release-end")));
    let shown = format!("$ upshift {arguments}\n{}\n---- stderr\n{err}---- stdout\n{out}", ran.status);
    insta::with_settings!({snapshot_path => "golden", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, shown);
    });
}

#[test]
fn help_lists_the_commands() {
    assert_shows("help", "--help", "");
}

#[test]
fn mistakes_are_shown_with_their_lines_and_fixes() {
    let mistakes = "openshift_master_api_port=https\nopenshift_hosted_router_replica=2\nopenshift_portal_net=10.128.0.0/16\n";
    assert_shows("mistakes", "validate -i hosts", mistakes);
}

#[test]
fn hawkulars_settings_are_warned_of_only_while_metrics_are_on() {
    let settings = |on| {
        format!(
            "openshift_metrics_install_metrics={on}\nopenshift_metrics_cassandra_replicas=2\nopenshift_master_api_port=x\n"
        )
    };
    assert_shows("metrics-on", "validate -i hosts", &settings(true));
    assert_shows("metrics-off", "validate -i hosts", &settings(false));
}
