//! The names under which the portal can be reached.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::ensure;
use itertools::Itertools;
use sysinfo::{Networks, System};
use url::{Host, Url};

use super::{Config, Transport};

/// A join token lists no more, since an agent may have to try each.
const OTHER_ADDRESSES: usize = 6;
/// Interfaces that lead to this machine's own containers and guests.
const INWARD: [&str; 6] = ["docker", "br-", "veth", "virbr", "cni", "podman"];

pub(super) struct Addresses {
    pub url: Url,
    pub others: Vec<Url>,
    pub local: Url,
    /// Whether the portal speaks TLS with its own CA.
    pub own_ca: bool,
    /// What that certificate must cover.
    pub names: Vec<String>,
}

impl Addresses {
    pub fn new(config: &Config, bound: SocketAddr) -> anyhow::Result<Self> {
        let given_certificate = matches!(config.transport, Transport::Certificate { .. });
        let own_ca = matches!(config.transport, Transport::Automatic) && !bound.ip().is_loopback();
        let scheme = if own_ca || given_certificate { "https" } else { "http" };
        let url_of = |host: &Host| Url::parse(&format!("{scheme}://{host}:{}", bound.port()));
        config.url.iter().try_for_each(|url| check(url, scheme))?;

        let everywhere = bound.ip().is_unspecified();
        let local = host(if everywhere { Ipv4Addr::LOCALHOST.into() } else { bound.ip() });
        let host_name = System::host_name().filter(|name| name.is_ascii()).and_then(|name| Host::parse(&name).ok());
        let interfaces = interfaces();
        let mut reachable = Vec::new();
        if everywhere {
            reachable.extend(interfaces.iter().filter(|ip| ip.is_ipv4() || bound.is_ipv6()).map(|&ip| host(ip)));
            reachable.truncate(OTHER_ADDRESSES);
            // A given certificate is more likely to name the host than its addresses.
            let place = if given_certificate { 0 } else { reachable.len() };
            reachable.splice(place..place, host_name.clone().filter(|_| given_certificate || place > 0));
        }
        let mut urls = match &config.url {
            Some(url) => vec![url.clone()],
            None if reachable.is_empty() => vec![url_of(&local)?],
            None => reachable.iter().map(url_of).try_collect()?,
        };
        let url = urls.remove(0);

        let names = [url.host().map(|host| host.to_owned()), host_name, Some(local.clone())].into_iter().flatten();
        let names = names.chain(interfaces.into_iter().map(host)).map(|host| host.to_string().replace(['[', ']'], ""));
        let names = names.chain(["localhost", "127.0.0.1", "::1"].map(String::from)).unique().collect();
        let local = if given_certificate { url.clone() } else { url_of(&local)? };
        Ok(Self { url, others: urls, local, own_ca, names })
    }
}

fn check(url: &Url, scheme: &str) -> anyhow::Result<()> {
    let bare = matches!(url.scheme(), "http" | "https") && url.as_str() == url.origin().ascii_serialization() + "/";
    ensure!(bare, "--url takes a scheme, a host and a port and nothing more, such as https://portal.example.org:8642");
    ensure!(url.scheme() == "https" || scheme == "http", "the portal speaks TLS here, so --url must begin with https");
    Ok(())
}

/// The machine's addresses that another could use, the likeliest first.
fn interfaces() -> Vec<IpAddr> {
    let networks = Networks::new_with_refreshed_list();
    let all = networks.iter().flat_map(|(name, data)| data.ip_networks().iter().map(move |net| (name, net.addr)));
    let routable = all.filter(|(_, ip)| match ip {
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unicast_link_local(),
    });
    let inward = |name: &str| INWARD.iter().any(|prefix| name.starts_with(prefix));
    routable.sorted_by_key(|&(name, ip)| (inward(name), ip.is_ipv6(), name, ip)).map(|(_, ip)| ip).collect()
}

fn host(ip: IpAddr) -> Host {
    match ip {
        IpAddr::V4(ip) => Host::Ipv4(ip),
        IpAddr::V6(ip) => Host::Ipv6(ip),
    }
}
