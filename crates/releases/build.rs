//! Lists the files in `data/`, so that a new release needs no line of code.

use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=data");
    let mut list = String::new();
    for entry in Path::new(&std::env::var("CARGO_MANIFEST_DIR")?).join("data").read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "toml") {
            list += &format!("include_str!({path:?}),");
        }
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("files.rs"), format!("&[{list}]"))?)
}
