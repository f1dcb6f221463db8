//! Tests that boot test hosts. They need root: `cargo test -p upshift --test lab`.

mod applications;
mod backups;
mod balancers;
mod certificates;
mod clouds;
mod etcd;
mod failures;
mod founding;
mod harness;
mod installed;
mod lab_itself;
mod logins;
mod objects;
mod preflight;
mod releases;
mod samples;
mod security;
mod shapes;
mod sites;
mod slips;
mod soak;
mod stock;
mod upkeep;
mod upstream;
mod vm;
mod writer;
