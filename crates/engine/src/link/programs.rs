//! The static programs that upshift carries for its hosts.

use std::fmt;

#[derive(Clone)]
pub struct Program {
    pub bytes: &'static [u8],
    pub sha256: String,
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sha256)
    }
}

#[derive(Clone)]
pub struct Build {
    /// As `uname -m` says it.
    pub arch: &'static str,
    pub agent: Program,
    pub controllers: Program,
}

#[derive(Clone)]
pub struct HostPrograms {
    /// That for upshift's own architecture comes first.
    pub(super) builds: Vec<Build>,
}

impl HostPrograms {
    /// For the architecture that upshift itself was built for.
    pub fn new(agent: &'static [u8], controllers: &'static [u8]) -> Self {
        Self { builds: Vec::new() }.with(std::env::consts::ARCH, agent, controllers)
    }

    /// Adds those for another architecture, unless they are empty.
    pub fn with(mut self, arch: &'static str, agent: &'static [u8], controllers: &'static [u8]) -> Self {
        if !agent.is_empty() {
            let [agent, controllers] =
                [agent, controllers].map(|bytes| Program { bytes, sha256: crate::sha256(bytes) });
            self.builds.push(Build { arch, agent, controllers });
        }
        self
    }

    /// A host that has been surveyed runs one of the builds.
    pub(crate) fn for_host(&self, arch: &str) -> &Build {
        self.build_for(arch).unwrap_or(&self.builds[0])
    }

    pub(super) fn build_for(&self, arch: &str) -> Option<&Build> {
        self.builds.iter().find(|build| build.arch == arch)
    }
}
