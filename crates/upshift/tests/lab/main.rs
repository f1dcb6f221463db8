//! Tests that boot test hosts. They need root: `cargo test -p upshift --test lab`.

mod applications;
mod backups;
mod certificates;
mod clouds;
mod failures;
mod founding;
mod harness;
mod installed;
mod lab_itself;
mod logins;
mod preflight;
mod releases;
mod samples;
mod security;
mod shapes;
mod sites;
mod soak;
mod stock;
mod upkeep;
mod upstream;
mod vm;
mod writer;
