//! One method for each REST call. Listings follow the pages as far as they are read.

use std::{io::Read, time::Duration};

use oclave_protocol::{
    ArrayId, Invitation, JobId, SliceId, TokenId,
    api::{
        Array, Device, DeviceType, Format, IssuedToken, Job, JobState, JoinToken, NewJoinToken, NewSlices, NewToken,
        NewUser, Node, NodeChange, Offer, OpenJoinToken, Page, SignIn, SignInLink, Slice, SliceState, Token, User,
        UserChange,
    },
    spec::{JobSpec, Requirements},
};
use ureq::{
    AsSendBody,
    http::{Method, Request},
};

use crate::{Address, Client, Error};

/// Accounts.
impl Client {
    /// Spends a sign-in link on an API token of the given name.
    pub fn sign_in(invitation: &Invitation, token_name: &str) -> Result<(Self, Token), Error> {
        let anonymous = Self::new(Address::discover(invitation)?, "".into())?;
        let request = Request::post(anonymous.url(&["sign-in"], &[]).as_str());
        let body = SignIn { secret: invitation.secret.clone(), token_name: token_name.into() };
        let IssuedToken { token, secret } = anonymous.send_json(request, &body)?;
        Ok((Self::new(anonymous.address().clone(), secret)?, token))
    }

    pub fn me(&self) -> Result<User, Error> {
        self.get(&self.url(&["me"], &[]))
    }

    pub fn users(&self) -> impl Iterator<Item = Result<User, Error>> {
        self.list(self.url(&["users"], &[]))
    }

    pub fn add_user(&self, user: &NewUser) -> Result<User, Error> {
        self.change(Method::POST, &["users"], user)
    }

    pub fn change_user(&self, name: &str, change: &UserChange) -> Result<User, Error> {
        self.change(Method::PATCH, &["users", name], change)
    }

    pub fn sign_in_link(&self, user: &str) -> Result<SignInLink, Error> {
        self.act(&["users", user, "link"])
    }

    pub fn tokens(&self) -> impl Iterator<Item = Result<Token, Error>> {
        self.list(self.url(&["tokens"], &[]))
    }

    pub fn create_token(&self, token: &NewToken) -> Result<IssuedToken, Error> {
        self.change(Method::POST, &["tokens"], token)
    }

    pub fn revoke_token(&self, id: TokenId) -> Result<(), Error> {
        self.delete(&["tokens", &id.to_string()])
    }
}

#[derive(Clone, Debug, Default)]
pub struct DeviceFilter {
    pub kind: Option<DeviceType>,
    pub node: Option<String>,
}

/// Nodes and devices.
impl Client {
    pub fn nodes(&self) -> impl Iterator<Item = Result<Node, Error>> {
        self.list(self.url(&["nodes"], &[]))
    }

    pub fn node(&self, name: &str) -> Result<Node, Error> {
        self.get(&self.url(&["nodes", name], &[]))
    }

    pub fn change_node(&self, name: &str, change: &NodeChange) -> Result<Node, Error> {
        self.change(Method::PATCH, &["nodes", name], change)
    }

    pub fn remove_node(&self, name: &str) -> Result<(), Error> {
        self.delete(&["nodes", name])
    }

    pub fn join_token(&self, token: &NewJoinToken) -> Result<JoinToken, Error> {
        self.change(Method::POST, &["join-tokens"], token)
    }

    pub fn join_tokens(&self) -> impl Iterator<Item = Result<OpenJoinToken, Error>> {
        self.list(self.url(&["join-tokens"], &[]))
    }

    pub fn revoke_join_token(&self, id: TokenId) -> Result<(), Error> {
        self.delete(&["join-tokens", &id.to_string()])
    }

    pub fn devices(&self, filter: DeviceFilter) -> impl Iterator<Item = Result<Device, Error>> {
        self.list(self.url(&["devices"], &[("type", filter.kind.map(|kind| kind.to_string())), ("node", filter.node)]))
    }

    pub fn device(&self, node: &str, index: u32) -> Result<Device, Error> {
        self.get(&self.url(&["devices", node, &index.to_string()], &[]))
    }
}

/// Arrays.
impl Client {
    /// Streams a file in. `options` are the call's other query parameters, such as `type` and `shape`.
    pub fn put_array(&self, format: Format, options: &[(&str, String)], file: impl AsSendBody) -> Result<Array, Error> {
        let mut url = self.url(&["arrays"], &as_format(format));
        url.query_pairs_mut().extend_pairs(options);
        self.decode(self.send(self.request(Method::POST, &url), file)?)
    }

    pub fn arrays(&self) -> impl Iterator<Item = Result<Array, Error>> {
        self.list(self.url(&["arrays"], &[]))
    }

    pub fn read_array(&self, id: ArrayId, format: Format) -> Result<impl Read + use<>, Error> {
        self.stream(&self.url(&["arrays", &id.to_string()], &as_format(format)))
    }

    pub fn delete_array(&self, id: ArrayId) -> Result<(), Error> {
        self.delete(&["arrays", &id.to_string()])
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobFilter {
    pub state: Option<JobState>,
    pub user: Option<String>,
    pub name: Option<String>,
}

/// Jobs. A `wait` holds the answer until the job ends, or for that long.
impl Client {
    /// Submitting again with the same `key` gives the same job, which makes a retry safe.
    pub fn submit(&self, spec: &JobSpec, key: Option<&str>, wait: Duration) -> Result<Job, Error> {
        let request = self.request(Method::POST, &self.url(&["jobs"], &waiting(wait)));
        self.send_json(key.into_iter().fold(request, |request, key| request.header("Idempotency-Key", key)), spec)
    }

    pub fn job(&self, id: JobId, wait: Duration) -> Result<Job, Error> {
        self.get(&self.url(&["jobs", &id.to_string()], &waiting(wait)))
    }

    /// The newest first.
    pub fn jobs(&self, filter: JobFilter) -> impl Iterator<Item = Result<Job, Error>> {
        let state = filter.state.map(|state| state.to_string());
        self.list(self.url(&["jobs"], &[("state", state), ("user", filter.user), ("name", filter.name)]))
    }

    pub fn cancel_job(&self, id: JobId) -> Result<Job, Error> {
        self.act(&["jobs", &id.to_string(), "cancel"])
    }

    pub fn delete_job(&self, id: JobId) -> Result<(), Error> {
        self.delete(&["jobs", &id.to_string()])
    }

    pub fn job_description(&self, id: JobId) -> Result<JobSpec, Error> {
        self.get(&self.url(&["jobs", &id.to_string(), "description"], &[]))
    }

    /// The compiler's messages and what kernels printed.
    pub fn job_log(&self, id: JobId) -> Result<String, Error> {
        let request = self.request(Method::GET, &self.url(&["jobs", &id.to_string(), "log"], &[]));
        Ok(String::from_utf8_lossy(&self.bytes(self.send(request, ())?)?).into_owned())
    }

    pub fn read_output(&self, id: JobId, name: &str, format: Format) -> Result<impl Read + use<>, Error> {
        self.stream(&self.url(&["jobs", &id.to_string(), "outputs", name], &as_format(format)))
    }
}

/// Programs' slices.
impl Client {
    /// The devices that meet `requirements`, the best free one first.
    pub fn offers(&self, requirements: &Requirements) -> Result<Vec<Offer>, Error> {
        self.change(Method::POST, &["offers"], requirements).map(|page: Page<_>| page.items)
    }

    pub fn new_slices(&self, request: &NewSlices) -> Result<Vec<Slice>, Error> {
        self.change(Method::POST, &["slices"], request).map(|page: Page<_>| page.items)
    }

    /// Without a `wait`, even one of no time, a slice that cannot start at once is refused.
    pub fn start_slice(&self, id: SliceId, wait: Option<Duration>) -> Result<Slice, Error> {
        let wait = [("wait", wait.map(|wait| wait.as_secs_f64().to_string()))];
        let url = self.url(&["slices", &id.to_string(), "start"], &wait);
        self.decode(self.send(self.request(Method::POST, &url), &[])?)
    }

    /// A `wait` holds the answer until the slice can be reached or has ended, or for that long.
    pub fn slice(&self, id: SliceId, wait: Duration) -> Result<Slice, Error> {
        self.get(&self.url(&["slices", &id.to_string()], &waiting(wait)))
    }

    /// Without a `state`, those that wait or run.
    pub fn slices(&self, state: Option<SliceState>) -> impl Iterator<Item = Result<Slice, Error>> {
        self.list(self.url(&["slices"], &[("state", state.map(|state| state.to_string()))]))
    }

    pub fn end_slice(&self, id: SliceId) -> Result<(), Error> {
        self.delete(&["slices", &id.to_string()])
    }
}

fn as_format(format: Format) -> [(&'static str, Option<String>); 1] {
    [("format", Some(format.to_string()))]
}

fn waiting(wait: Duration) -> [(&'static str, Option<String>); 1] {
    [("wait", (!wait.is_zero()).then(|| wait.as_secs_f64().to_string()))]
}
