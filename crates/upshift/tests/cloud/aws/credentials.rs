//! What needs no moto: the variables, and where credentials and endpoints come from.

use crate::harness::{Message, Operator, Stub};
use serde_json::json;

fn operator(environment: &[(&'static str, &str)]) -> Operator {
    Operator::new(environment, json!({"openshift_aws_ami": "ami-1", "openshift_aws_ssh_key_name": "k"}))
}

/// An account with nothing in it, its STS, and the metadata services. Each gives keys named after itself.
fn cloud() -> Stub {
    let mut fetched = 0;
    Stub::new(move |request| {
        let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
        let keys =
            |id: &str| json!({"AccessKeyId": id, "SecretAccessKey": "hunter2", "Token": "t"}).to_string();
        let assumed = |id: &str| {
            format!(
                "<R><Credentials><AccessKeyId>{id}</AccessKeyId><SecretAccessKey>s</SecretAccessKey></Credentials></R>"
            )
        };
        let fault = |code: &str| Some(Message::new(400, format!("<Error><Code>{code}</Code></Error>")));
        let body = match request.start.as_str() {
            "PUT /latest/api/token" => "session".to_owned(),
            "GET /container" if header("authorization") == "pass" => keys("container"),
            "GET /expiring" => {
                fetched += 1;
                keys(if fetched == 1 { "expired" } else { "renewed" })
            }
            start if start.starts_with("GET") && header("x-aws-ec2-metadata-token") != "session" => {
                return fault("Denied");
            }
            "GET /latest/meta-data/iam/security-credentials/" => "role".to_owned(),
            "GET /latest/meta-data/iam/security-credentials/role" => keys("instance"),
            _ if header("authorization").contains("=expired/") => return fault("RequestExpired"),
            _ if request.body.contains("WebIdentityToken=jwt") => assumed("web"),
            _ if request.body.contains("ExternalId=x") && header("authorization").contains("=filed/") => {
                assumed("assumed")
            }
            _ if request.body.contains("Action=DescribeInstances") => "<R><reservationSet/></R>".to_owned(),
            _ => return fault("LoadBalancerNotFound"),
        };
        Some(Message::new(200, body))
    })
}

#[test]
fn each_source_of_the_chain_is_used_in_its_turn() {
    let cloud = cloud();
    let mut operator = operator(&[("AWS_ENDPOINT_URL", &cloud.url)]);
    let missing = operator.run("provision --yes").exits(3).finding("cloud-credentials-missing");
    for tried in ["AWS_ACCESS_KEY_ID is", "WEB_IDENTITY", ".aws/credentials", "CONTAINER", "127.0.0.1:1"] {
        assert!(missing.contains(tried), "{tried}: {missing}");
    }
    let printed =
        operator.write("printed", r#"{"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "s"}"#);
    let config = format!(
        "[profile role]\nrole_arn = arn\nsource_profile = filed\nexternal_id = x\n[profile process]\n\
        credential_process = cat '{printed}'\n[profile sso]\nsso_session = a\n[profile loop]\nrole_arn = a\n\
        source_profile = loop\n"
    );
    operator.write(".aws/config", &config);
    operator.write(
        ".aws/credentials",
        "\u{feff}# a=b\r\n[filed]\r\naws_access_key_id=filed\r\naws_secret_access_key = s\r\n",
    );
    let token = operator.write("token", "jwt\n");
    let (container, expiring) = (format!("{}/container", cloud.url), format!("{}/expiring", cloud.url));
    for (settings, expected) in [
        (&[("AWS_EC2_METADATA_SERVICE_ENDPOINT", &*cloud.url)][..], "instance"),
        (&[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &expiring)], "renewed"),
        (
            &[
                ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container),
                ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pass"),
            ],
            "container",
        ),
        (&[("AWS_PROFILE", "filed")], "filed"),
        (&[("AWS_PROFILE", "process")], "process"),
        (&[("AWS_PROFILE", "role")], "assumed"),
        (&[("AWS_WEB_IDENTITY_TOKEN_FILE", &token), ("AWS_ROLE_ARN", "arn")], "web"),
        (&[("AWS_ACCESS_KEY_ID", "set"), ("AWS_SECRET_ACCESS_KEY", "s")], "set"),
    ] {
        operator.environment.extend(settings.iter().map(|(name, value)| (*name, value.to_string())));
        let answer = operator.run("inventory --list").exits(0);
        let signature = cloud.heard().pop().unwrap().headers["authorization"].clone();
        assert!(signature.contains(&format!("Credential={expected}/")), "{expected}: {signature}");
        assert!(!format!("{answer:?}").contains("hunter2"));
    }

    // A profile that was asked for and fails is not passed over for another account's keys.
    operator
        .environment
        .retain(|name, _| !["AWS_ROLE_ARN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].contains(name));
    for profile in ["misspelt", "sso", "loop"] {
        operator.environment.insert("AWS_PROFILE", profile.into());
        assert!(
            operator.run("deprovision --yes").exits(3).finding("cloud-credentials-missing").contains(profile)
        );
    }
    operator.environment.remove("AWS_PROFILE");
    operator.environment.insert("AWS_SHARED_CREDENTIALS_FILE", "/".into());
    assert!(
        operator
            .run("deprovision --yes")
            .exits(3)
            .finding("cloud-credentials-missing")
            .contains("cannot read /")
    );
}

#[test]
fn an_endpoint_that_does_not_resolve_answer_or_make_sense_is_each_its_own_finding() {
    let mut operator = operator(&[("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "s")]);
    operator.run("provision --yes").exits(3).finding("cloud-unreachable");
    // A label this long is refused with no question put to DNS.
    operator.environment.insert("AWS_ENDPOINT_URL_EC2", format!("http://{}.invalid", "a".repeat(70)));
    operator.run("provision --yes").exits(3).finding("cloud-endpoint-unresolved");
    let portal = Stub::new(|_| Some(Message::new(200, "Please sign in")));
    operator.environment.insert("AWS_ENDPOINT_URL_EC2", portal.url.clone());
    operator.run("deprovision --yes").exits(3).finding("cloud-refused");
}

#[test]
fn validate_judges_the_instances_to_come_with_no_cloud_contacted() {
    let mut operator = operator(&[]);
    operator.set(json!({"openshift_cloudprovider_kind": "aws", "openshift_aws_elb_cert_arn": "arn"}));
    let answer = operator.run("validate").exits(0);
    assert_eq!(answer.json["hosts"], json!({"masters": 3, "etcd": 3, "nodes": 8, "balancers": 0}));
    assert!(answer.finding("no-equivalent").contains("elb_cert_arn"));

    let subnets = |region: &str, cidr: &str| json!({"subnets": {region: [{"cidr": cidr, "az": "a"}]}});
    for (name, value, id) in [
        ("openshift_aws_clusterid", json!("My_Cluster"), "invalid-value"),
        ("openshift_aws_region", json!("example.com/"), "invalid-value"),
        ("openshift_clusterid", json!("another"), "invalid-value"),
        ("openshift_aws_vpc", json!({"cidr": "172.30.0.0/16"}), "network-overlap"),
        ("openshift_aws_vpc", subnets("us-east-1", "10.0.0.0/24"), "invalid-value"),
        ("openshift_aws_vpc", subnets("eu-west-1", "172.31.0.0/24"), "invalid-value"),
        ("openshift_cloudprovider_aws_access_key", json!("half"), "cloud-provider-incomplete"),
        ("upshift_cloud_metadata_url", json!("127.0.0.1"), "invalid-value"),
    ] {
        operator.set(json!({name: value}));
        assert!(operator.run("provision --yes").exits(2).finding(id).contains("all.yml"), "{name}");
        operator.set(json!({name: null}));
    }
    operator.set(json!({"openshift_openstack_num_nodes": 1}));
    assert!(operator.run("validate").exits(2).finding("provisioning-incomplete").contains("upshift_cloud"));
}
