use std::{collections::BTreeMap, fs, ops::Deref, process::Command};

use oclave_client::{Address, Client};
use oclave_protocol::{
    Invitation,
    api::{NewJoinToken, NewUser, Role},
};
use url::Url;

use super::{Home, Service, devices, eventually, free_port};

/// A portal and its agents. It stands for the admin's [`Client`] too: `cluster.run(job)`, `cluster.nodes()`.
pub struct Cluster {
    agents: BTreeMap<String, Service>,
    pub portal: Service,
    pub admin: Client,
    /// Holds the portal's data in `portal`, and each agent's in a folder of its name.
    pub home: Home,
}

impl Cluster {
    /// With one node, named `node`.
    pub fn new() -> Self {
        let mut cluster = Self::without_nodes();
        cluster.add_node("node");
        cluster
    }

    pub fn without_nodes() -> Self {
        Self::with_portal(|_| {})
    }

    /// No node, and a portal with further flags or environment.
    pub fn with_portal(adjust: impl FnOnce(&mut Command)) -> Self {
        Self::at(&format!("http://127.0.0.1:{}", free_port()), adjust)
    }

    pub fn at(url: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        let (home, url) = (Home::new(), Url::parse(url).unwrap());
        let mut command = home.oclave(&["portal", "--data", "portal", "--listen", url.authority()]);
        adjust(&mut command);
        let mut portal = Service::start(command);
        portal.line("The portal is at");
        let file = |name| fs::read_to_string(home.path("portal").join(name)).unwrap();
        let admin = Client::new(Address { url, ca: Some(file("ca.pem")) }, file("admin.token").trim().into()).unwrap();
        Self { agents: BTreeMap::new(), portal, admin, home }
    }

    /// `kill -9` if it runs, then a start on the same port.
    pub fn restart_portal(&mut self) {
        self.portal.restart();
        self.portal.until("the portal to answer", |_| self.admin.me().ok());
    }

    /// Without a slash at its end.
    pub fn url(&self) -> String {
        self.admin.address().url.origin().ascii_serialization()
    }

    pub fn add_node(&mut self, name: &str) {
        self.add_node_with(name, |_| {});
    }

    /// An agent with further flags or environment: `POCL_DEVICES="pthread basic"` gives it two devices.
    pub fn add_node_with(&mut self, name: &str, adjust: impl FnOnce(&mut Command)) {
        let mut command = self.home.oclave(&["agent", "--name", name, "--data", name]);
        command.env("OCLAVE_JOIN", self.join_token(&NewJoinToken::default()).unwrap().token);
        adjust(command.env("OCLAVE_DEVICES", devices()));
        let mut agent = Service::start(command);
        agent.command.env_remove("OCLAVE_JOIN");
        self.agents.insert(name.into(), agent);
        self.until_online(name);
    }

    pub fn agent(&mut self, name: &str) -> &mut Service {
        self.agents.get_mut(name).unwrap()
    }

    /// `kill -9` if it runs, then a start with no join token.
    pub fn restart_agent(&mut self, name: &str) {
        self.kill_agent(name);
        self.agent(name).restart();
        self.until_online(name);
    }

    /// `kill -9`, and waits until the portal has noticed.
    pub fn kill_agent(&mut self, name: &str) {
        self.agent(name).kill();
        eventually("the node to go offline", || self.node(name).ok().filter(|node| !node.online));
    }

    pub fn until_online(&mut self, name: &str) {
        let admin = self.admin.clone();
        let node = self.agent(name).until("the node", |_| admin.node(name).ok().filter(|node| node.online));
        assert!(node.devices > 0, "{name} offers no device: {:?}", node.info.problems);
    }

    /// Adds a user, and calls as them.
    pub fn user(&self, name: &str, role: Role) -> Client {
        self.add_user(&NewUser { name: name.into(), role }).unwrap();
        let invitation = Invitation::from_link(&self.sign_in_link(name).unwrap().link).unwrap();
        Client::sign_in(&invitation, "test").unwrap().0
    }

    /// `oclave ARGS` as the admin, to be run in `home`.
    pub fn oclave(&self, args: &[&str]) -> Command {
        let mut command = self.home.oclave(args);
        self.authorise(&mut command);
        command
    }

    /// Gives a command the admin's `OCLAVE_URL`, `OCLAVE_TOKEN` and `OCLAVE_CA`.
    pub fn authorise<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("OCLAVE_URL", self.url()).env("OCLAVE_TOKEN", self.token().reveal());
        command.env("OCLAVE_CA", self.home.path("portal/ca.pem"))
    }
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}
