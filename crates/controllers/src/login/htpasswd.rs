//! The hashes that Apache's `htpasswd` writes, as far as OpenShift took them.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

const APR1: &str = "$apr1$";

pub fn verify(password: &str, hash: &str) -> bool {
    let computed = if let Some((salt, _)) = hash.strip_prefix(APR1).and_then(|rest| rest.split_once('$')) {
        format!("{APR1}{salt}${}", apr1(password.as_bytes(), salt.as_bytes()))
    } else if hash.starts_with("{SHA}") {
        format!("{{SHA}}{}", BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, password.as_bytes())))
    } else {
        return bcrypt::verify(password, hash).unwrap_or(false);
    };
    computed.as_bytes().ct_eq(hash.as_bytes()).into()
}

/// MD5-crypt with Apache's prefix.
fn apr1(password: &[u8], salt: &[u8]) -> String {
    let mut input = [password, APR1.as_bytes(), salt].concat();
    input.extend(Md5::digest([password, salt, password].concat()).iter().cycle().take(password.len()));
    let bits = (0..usize::BITS - password.len().leading_zeros()).map(|bit| password.len() >> bit & 1);
    input.extend(bits.map(|bit| if bit == 1 { 0 } else { password[0] }));
    let mut sum = Md5::digest(input);
    for round in 0..1000 {
        let (first, last) = if round % 2 == 1 { (password, &sum[..]) } else { (&sum[..], password) };
        let unless_every = |nth, part| if round % nth == 0 { &[][..] } else { part };
        sum = Md5::digest([first, unless_every(3, salt), unless_every(7, password), last].concat());
    }
    const DIGITS: &[u8] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let groups: [&[usize]; 6] = [&[0, 6, 12], &[1, 7, 13], &[2, 8, 14], &[3, 9, 15], &[4, 10, 5], &[11]];
    let encode = |group: &[usize]| {
        let value = group.iter().fold(0, |value, position| value << 8 | usize::from(sum[*position]));
        (0..=group.len()).map(move |digit| char::from(DIGITS[value >> (6 * digit) & 63]))
    };
    groups.into_iter().flat_map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::verify;
    use std::process::Command;

    #[test]
    #[ignore = "needs htpasswd, from apache2-utils"]
    fn what_the_real_htpasswd_writes_takes_its_password_and_no_other() {
        for password in ["x", "sixteen-bytes-16", "pä$$ wörd: with more than thirty-two bytes in it"] {
            for kind in ["-nbm", "-nbB", "-nbs"] {
                let line = Command::new("htpasswd").args([kind, "user", password]).output().unwrap().stdout;
                let hash = str::from_utf8(&line).unwrap().trim().strip_prefix("user:").unwrap();
                assert!(verify(password, hash), "{hash}");
                assert!(
                    !verify(&format!("{password}x"), hash) && !verify("", hash) && !verify(hash, hash),
                    "{hash}"
                );
                assert!(!verify(password, &hash[..hash.len() - 1]), "{hash}");
            }
        }
    }
}
