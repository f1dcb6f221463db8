//! What the agent does between runs, under systemd or in a pod. What follows the API is in the controllers.

pub mod api_proxy;
pub mod host_nft;
pub mod proof;
pub mod proxy_rules;
