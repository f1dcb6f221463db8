//! The registry's bucket.

use super::api::{Fault, HOME_REGION, Service::S3};
use super::signature::form;
use super::xml::{Xml, element};
use super::{Account, MARK, foreign};
use crate::http::Request;
use crate::proposal::Action::{Create, Delete};
use crate::proposal::Proposal;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use upshift_findings::{Finding, id};

const NAMESPACE: &str = r#"xmlns="http://s3.amazonaws.com/doc/2006-03-01/""#;
/// What S3 says of a bucket with no tags, of another account's, and of one in another region.
const NOT_OURS: [&str; 5] = [
    "NoSuchTagSet",
    "AccessDenied",
    "AllAccessDisabled",
    "PermanentRedirect",
    "AuthorizationHeaderMalformed",
];

#[derive(Clone, Copy)]
struct Bucket<'a> {
    account: &'a Account<'a>,
    name: &'a str,
}

impl Bucket<'_> {
    fn call(
        &self,
        action: &str,
        method: &'static str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<Xml, Fault> {
        let api = &self.account.api;
        let url = format!("{}/{}?{}", api.wire.endpoint(S3), self.name, form(query));
        let mut request = Request::new(method, url.trim_end_matches('?'));
        if !body.is_empty() {
            request.headers.push(("content-type", "application/xml".to_owned()));
        }
        if !body.is_empty() && !query.is_empty() {
            let checksum = BASE64_STANDARD.encode(Sha256::digest(&body));
            request.headers.extend([
                ("x-amz-checksum-sha256", checksum),
                ("x-amz-sdk-checksum-algorithm", "SHA256".to_owned()),
            ]);
        }
        api.send(S3, action, &Request { body, ..request })
    }

    /// `None` if there is none.
    fn is_ours(&self) -> Result<Option<bool>, Finding> {
        match self.call("GetBucketTagging", "GET", &[("tagging", "")], String::new()) {
            Err(fault) if fault.is_absence() => Ok(None),
            Err(fault) if NOT_OURS.contains(&fault.code.as_str()) => Ok(Some(false)),
            answer => Ok(Some(self.account.is_ours(&answer?))),
        }
    }

    fn create(&self) -> Result<(), Finding> {
        let settings = self.account.settings;
        let place = if settings.region == HOME_REGION {
            String::new()
        } else {
            element("LocationConstraint", &settings.region)
        };
        let tag = format!("<Tag>{}{}</Tag>", element("Key", MARK), element("Value", &settings.id));
        let body = format!(
            "<CreateBucketConfiguration {NAMESPACE}>{place}<Tags>{tag}</Tags></CreateBucketConfiguration>"
        );
        self.call("CreateBucket", "PUT", &[], body)?;
        // Not every S3 takes tags as it makes a bucket.
        if self.is_ours()? == Some(false) {
            let body = format!("<Tagging {NAMESPACE}><TagSet>{tag}</TagSet></Tagging>");
            self.call("PutBucketTagging", "PUT", &[("tagging", "")], body)?;
        }
        Ok(())
    }

    /// The keys of at most 1,000 objects, which is as many as one call deletes.
    fn some_keys(&self) -> Result<Vec<String>, Finding> {
        let page = self.call("ListObjectsV2", "GET", &[("list-type", "2")], String::new())?;
        Ok(page.all("Contents").map(|object| object.at("Key").value.clone()).collect())
    }

    fn empty(&self) -> Result<(), Finding> {
        let mut keys = self.some_keys()?;
        while !keys.is_empty() {
            let objects: String =
                keys.iter().map(|key| format!("<Object>{}</Object>", element("Key", key))).collect();
            let body = format!("<Delete {NAMESPACE}><Quiet>true</Quiet>{objects}</Delete>");
            let answer = self.call("DeleteObjects", "POST", &[("delete", "")], body)?;
            let before = std::mem::replace(&mut keys, self.some_keys()?);
            if before == keys {
                let message = format!("S3 deletes nothing in {}: {}", self.name, answer.text("Error/Code"));
                return Err(Finding::error(id::CLOUD_REFUSED, message).fix("empty the bucket by hand"));
            }
        }
        Ok(())
    }
}

fn of<'a>(account: &'a Account) -> Option<Bucket<'a>> {
    account.settings.bucket.as_deref().map(|name| Bucket { account, name })
}

pub fn plan<'a>(account: &'a Account, proposal: &mut Proposal<'a>) -> Result<(), Finding> {
    let Some(bucket) = of(account) else { return Ok(()) };
    match bucket.is_ours()? {
        None => proposal.step(Create, "bucket", bucket.name, move || bucket.create()),
        Some(true) => {}
        Some(false) => {
            let fix = "all accounts share one set of names: choose another in openshift_aws_s3_bucket_name";
            let finding = foreign(format!("the bucket {}", bucket.name), fix);
            proposal.findings.push(account.at("openshift_aws_s3_bucket_name", finding));
        }
    }
    Ok(())
}

pub fn remove<'a>(account: &'a Account, proposal: &mut Proposal<'a>) -> Result<(), Finding> {
    let Some(bucket) = of(account) else { return Ok(()) };
    if bucket.is_ours()? != Some(true) {
        return Ok(());
    }
    let has_images = !bucket.some_keys()?.is_empty();
    if has_images && !account.settings.empty_bucket {
        proposal.findings.push(
            Finding::warning(
                id::BUCKET_KEPT,
                format!("the bucket {} holds images, and is kept", bucket.name),
            )
            .fix("to delete it too, run again with -e openshift_aws_really_delete_s3=true"),
        );
        return Ok(());
    }
    proposal.step(
        Delete,
        if has_images { "every image and the bucket" } else { "bucket" },
        bucket.name,
        move || {
            if account.settings.empty_bucket {
                bucket.empty()?;
            }
            Ok(bucket.call("DeleteBucket", "DELETE", &[], String::new()).map(drop)?)
        },
    );
    Ok(())
}
