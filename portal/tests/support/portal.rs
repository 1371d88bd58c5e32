//! A real portal on a loopback port, and its callers.

use std::{
    path::PathBuf,
    sync::LazyLock,
    time::{Duration, Instant},
};

use oclave_client::Address;
use oclave_portal::{Config, Server, Transport};
use oclave_protocol::Invitation;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{runtime::Runtime, sync::oneshot, task::JoinHandle};
use ureq::http::{HeaderMap, Request};

use crate::postgres::Postgres;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Runs each of these functions of a [`Portal`] as two tests, one for each database.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test(&mut $crate::portal::Portal::start());
            }

            #[test]
            fn postgres() {
                super::$test(&mut $crate::portal::Portal::on_postgres());
            }
        }
    )*};
}
pub(crate) use on_both_databases;

pub struct Portal {
    pub config: Config,
    pub admin: Caller,
    running: Option<(oneshot::Sender<()>, JoinHandle<anyhow::Result<()>>)>,
    _keep: (TempDir, Option<Postgres>),
}

impl Portal {
    pub fn start() -> Self {
        Self::with(None, |_| {})
    }

    pub fn on_postgres() -> Self {
        Self::with(Some(Postgres::start()), |_| {})
    }

    /// With TLS, by a certificate that its callers trust.
    pub fn with_certificate() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let mut portal = Self::with(None, |config| {
            let [chain, key] = ["chain.pem", "key.pem"].map(|name| config.data.with_file_name(name));
            std::fs::write(&chain, made.cert.pem()).unwrap();
            std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
            config.transport = Transport::Certificate { chain, key };
        });
        assert_eq!(portal.admin.address.ca.replace(made.cert.pem()), None);
        portal
    }

    pub fn with(postgres: Option<Postgres>, adjust: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (listen, data) = ("127.0.0.1:0".parse().unwrap(), folder.path().join("a #?% folder"));
        let database = postgres.as_ref().map(Postgres::url);
        let mut config = Config { listen, url: None, data, database, transport: Transport::Automatic };
        adjust(&mut config);
        let admin = Caller { address: Address { url: "http://127.0.0.1".parse().unwrap(), ca: None }, token: None };
        let mut portal = Self { config, admin, running: None, _keep: (folder, postgres) };
        portal.restart();
        portal
    }

    /// The port changes.
    pub fn restart(&mut self) {
        self.stop();
        let server = RUNTIME.block_on(Server::start(self.config.clone())).unwrap();
        let address = Address { url: server.local_url().clone(), ca: server.ca_pem().map(Into::into) };
        self.admin = Caller { address, token: Some(RUNTIME.block_on(server.admin_token()).unwrap().reveal().into()) };
        let (stop, stopped) = oneshot::channel();
        self.running = Some((stop, RUNTIME.spawn(server.serve(async { _ = stopped.await }))));
    }

    pub fn stop(&mut self) {
        if let Some((stop, serving)) = self.running.take() {
            drop(stop);
            RUNTIME.block_on(serving).unwrap().unwrap();
        }
    }

    /// Why another portal cannot start with this configuration.
    pub fn refusal(config: Config) -> String {
        format!("{:#}", RUNTIME.block_on(Server::start(config)).err().expect("it started"))
    }

    pub fn caller(&self, token: Option<&str>) -> Caller {
        Caller { token: token.map(Into::into), ..self.admin.clone() }
    }

    pub fn add_user(&self, name: &str, role: &str) -> Caller {
        self.admin.post("/users", json!({ "name": name, "role": role })).expect(201);
        let link = self.admin.post(&format!("/users/{name}/link"), json!({})).expect(201);
        self.caller(self.sign_in(link["link"].as_str().unwrap()).expect(201)["secret"].as_str())
    }

    pub fn sign_in(&self, link: &str) -> Answer {
        let secret = Invitation::from_link(link).unwrap().secret;
        self.caller(None).post("/sign-in", json!({ "secret": secret, "token_name": "laptop" }))
    }

    pub fn array_files(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.config.data.join("arrays")).unwrap();
        entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("database")).collect()
    }
}

impl Drop for Portal {
    fn drop(&mut self) {
        self.stop();
    }
}

#[derive(Clone)]
pub struct Caller {
    pub address: Address,
    pub token: Option<String>,
}

impl Caller {
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let mut request = Request::builder().method(method).uri(self.address.at(path).as_str());
        let token = self.token.as_ref().map(|token| format!("Bearer {token}"));
        for (name, value) in headers.iter().copied().chain(token.as_deref().map(|token| ("authorization", token))) {
            request = request.header(name, value);
        }
        let agent = self.address.agent().unwrap();
        let response = match body {
            [] => agent.run(request.body(()).unwrap()),
            body => agent.run(request.body(body).unwrap()),
        };
        let (head, mut body) = response.unwrap().into_parts();
        Answer { status: head.status.as_u16(), headers: head.headers, body: body.with_config().read_to_vec().unwrap() }
    }

    /// `path` is under `/api/v1`.
    pub fn call(&self, method: &str, path: &str, body: &[u8]) -> Answer {
        self.send(method, &format!("/api/v1{path}"), &[], body)
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call("GET", path, &[])
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.call("DELETE", path, &[])
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.call("POST", path, body.to_string().as_bytes())
    }

    pub fn patch(&self, path: &str, body: Value) -> Answer {
        self.call("PATCH", path, body.to_string().as_bytes())
    }

    /// Returns the job's path.
    pub fn submit(&self, job: Value) -> String {
        format!("/jobs/{}", text(&self.post("/jobs", job).expect(201)["id"]))
    }

    pub fn ended(&self, job: &str) -> Value {
        self.get(&format!("{job}?wait=30")).expect(200)
    }

    /// Returns the array's id.
    pub fn upload(&self, bytes: &[u8]) -> String {
        text(&self.call("POST", "/arrays?format=raw&type=uint8", bytes).expect(201)["id"]).to_owned()
    }

    /// One field of every item of a listing, following its pages.
    pub fn list(&self, path: &str, field: &str) -> Vec<String> {
        let (mut all, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}{}limit=2{cursor}", if path.contains('?') { '&' } else { '?' }));
            let page = page.expect(200);
            all.extend(page["items"].as_array().unwrap().iter().map(|item| text(&item[field]).to_owned()));
            let Some(next) = page["next"].as_str() else { return all };
            cursor = format!("&cursor={next}");
        }
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    /// The body as JSON, or null. Every refusal must be a problem document.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        if status >= 400 {
            assert_eq!(self.headers["content-type"], "application/problem+json");
            assert_eq!(json["status"], status);
        }
        json
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// For what follows from a message that has no answer.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The job of the manual: `y` gets three float32.
pub fn saxpy() -> Value {
    json!({
        "source": "kernel void saxpy(float a, global const float *x, global float *y) {}",
        "buffers": {
            "x": { "type": "float32", "values": [1, 2, 3] },
            "y": { "type": "float32", "shape": [3], "output": true },
        },
        "steps": [{ "kernel": "saxpy", "global": [3], "args": [2, "x", "y"] }],
    })
}

pub fn saxpy_with(field: &str, value: Value) -> Value {
    let mut job = saxpy();
    *field.split('.').fold(&mut job, |part, key| &mut part[key]) = value;
    job
}
