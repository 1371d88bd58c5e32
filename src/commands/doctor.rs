//! Walks the way that a program's first kernel takes, and stops at the step that fails.

mod opencl;

use std::{env, path::Path};

use anyhow::{Context, Result, bail};
use oclave_client::{Client, Cluster, Lease};

use super::run::{Needs, note_wait};
use crate::{
    driver::{Driver, OTHER_DRIVERS},
    terminal,
};

pub fn run(needs: Needs) -> Result<()> {
    let mut wish = needs.wish(Path::new("oclave doctor"))?;
    step("loader", || {
        opencl::load(Path::new(opencl::LOADER), "install the package ocl-icd-libopencl1 or ocl-icd")?;
        Ok(((), opencl::LOADER.to_owned()))
    })?;
    let driver = step("driver", || {
        let driver = Driver::unpack()?;
        let fix = "if its file system forbids running code, point XDG_CACHE_HOME at another";
        opencl::load(&driver.library, fix)?;
        let path = driver.library.display().to_string();
        Ok((driver, path))
    })?;
    let client = step("sign-in", || {
        let client = Client::from_environment()?;
        let url = client.address().url.to_string();
        Ok((client, url))
    })?;
    step("portal", || {
        let user = client.me()?;
        Ok(((), format!("knows you as {}, with the role {}", user.name, user.role)))
    })?;
    wish.devices.count = None;
    let mut devices = step("devices", || {
        let offers = client.offers(&wish.devices)?;
        let found = format!("{} to choose from", offers.len());
        Ok((offers.into_iter(), found))
    })?;
    // From here on, the driver sees the one device that is examined.
    wish.devices.name = devices.next().map(|offer| offer.id);
    // SAFETY: no other thread reads the environment: none has started yet but to look up the portal, which is done.
    unsafe {
        env::remove_var(OTHER_DRIVERS);
        driver.variables(&wish).into_iter().for_each(|(name, value)| env::set_var(name, value));
    }
    step("link", || {
        let cluster = Cluster::new(&client, wish, note_wait)?;
        let lease = cluster.open(cluster.offers().first().context("the device is gone")?)?;
        lease.connect()?;
        Ok(((), way(&lease)))
    })?;
    let probe = step("build", || Ok((opencl::Probe::build()?, "a small program builds".to_owned())))?;
    step("kernel", || Ok((probe.run()?, "it gives the right result".to_owned())))
}

/// `check` gives its result, and a few words on what it found.
fn step<T>(name: &str, check: impl FnOnce() -> Result<(T, String)>) -> Result<T> {
    match check() {
        Ok((result, found)) => terminal::print(format_args!("ok      {name:8} {found}")).map(|()| result),
        Err(error) => {
            terminal::print(format_args!("FAILED  {name}"))?;
            bail!("the step \"{name}\" failed: {error:#}")
        }
    }
}

fn way(lease: &Lease) -> String {
    match lease.direct_address() {
        Some(address) => format!("direct to {} at {address}", lease.device()),
        None => format!("relayed to {} by the portal; open the agent's port for a faster link", lease.device()),
    }
}
