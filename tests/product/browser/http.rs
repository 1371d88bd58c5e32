//! What a browser hides: cookies, redirects, other sites' forms and other users' jobs.

use std::io::{BufRead, BufReader};

use oclave_client::JobFilter;
use oclave_protocol::api::Role;
use ureq::{
    Body,
    http::{Request, Response, request::Builder},
};

use super::chromium::PASSWORD;
use crate::harness::{Cluster, Jobs, assert_contains, free_port, saxpy};

struct Visitor<'a> {
    cluster: &'a Cluster,
    cookie: String,
}

impl<'a> Visitor<'a> {
    fn stranger(cluster: &'a Cluster) -> Self {
        Self { cluster, cookie: String::new() }
    }

    fn signed_in(cluster: &'a Cluster, name: &str) -> Self {
        let answer = Self::stranger(cluster).post(&link(cluster, name), &new_password());
        Self { cluster, cookie: header(&answer, "set-cookie").split(';').next().unwrap().to_owned() }
    }

    fn get(&self, path: &str) -> Response<Body> {
        self.send(Request::get(self.cluster.url() + path), "")
    }

    fn post(&self, path: &str, form: &str) -> Response<Body> {
        self.send(self.form(path), form)
    }

    fn form(&self, path: &str) -> Builder {
        Request::post(self.cluster.url() + path).header("content-type", "application/x-www-form-urlencoded")
    }

    /// `fields` are `Content-Disposition` parameters, and contents.
    fn submit(&self, fields: &[(&str, &str)]) -> Response<Body> {
        let part = |(name, text): &(_, _)| format!("--cut\r\nContent-Disposition: form-data; {name}\r\n\r\n{text}\r\n");
        let request = Request::post(self.cluster.url() + "/jobs/new");
        let body = fields.iter().map(part).collect::<String>() + "--cut--\r\n";
        self.send(request.header("content-type", "multipart/form-data; boundary=cut"), &body)
    }

    fn send(&self, request: Builder, body: &str) -> Response<Body> {
        let agent = self.cluster.address().agent().unwrap();
        let request = request.header("cookie", &self.cookie).body(body).unwrap();
        agent.run(agent.configure_request(request).max_redirects(0).http_status_as_error(false).build()).unwrap()
    }
}

fn link(cluster: &Cluster, name: &str) -> String {
    cluster.sign_in_link(name).unwrap().link.strip_prefix(&cluster.url()).unwrap().to_owned()
}

fn new_password() -> String {
    format!("password={PASSWORD}&again={PASSWORD}")
}

#[track_caller]
fn header<'a>(answer: &'a Response<Body>, name: &str) -> &'a str {
    answer.headers().get(name).unwrap_or_else(|| panic!("no {name} in {answer:?}")).to_str().unwrap()
}

#[track_caller]
fn assert_page(mut answer: Response<Body>, status: u16, part: &str) {
    let text = answer.body_mut().read_to_string().unwrap();
    assert_eq!(answer.status(), status, "{text}");
    assert_contains(header(&answer, "content-type"), "text/html");
    assert_contains(header(&answer, "content-security-policy"), "default-src 'none'");
    assert_eq!([header(&answer, "referrer-policy"), header(&answer, "cache-control")], ["strict-origin", "no-store"]);
    assert_contains(&text, part);
}

#[test]
fn a_link_is_spent_only_by_a_good_password() {
    let cluster = Cluster::without_nodes();
    let (stranger, link) = (Visitor::stranger(&cluster), link(&cluster, "admin"));
    assert_page(stranger.get(&format!("{link}?ca=anything")), 200, "Choose a password");
    assert_page(stranger.post(&link, "password=short&again=short"), 422, "characters");
    assert_page(stranger.post(&link, "password=long+enough&again=but+another"), 422, "differ");
    let answer = stranger.post(&link, &new_password());
    assert_contains(header(&answer, "set-cookie"), "; HttpOnly; SameSite=Lax; Path=/; Max-Age=");
    assert_page(stranger.get(&link), 401, "link");
}

#[test]
fn a_cookie_that_came_by_tls_stays_with_it() {
    let url = format!("https://127.0.0.1:{}", free_port());
    let cluster = Cluster::with_portal(|portal| _ = portal.args(["--url", &url]));
    let link = cluster.sign_in_link("admin").unwrap().link;
    let answer = Visitor::stranger(&cluster).post(link.strip_prefix(&url).unwrap(), &new_password());
    assert_contains(header(&answer, "set-cookie"), "__Host-oclave=");
    assert_contains(header(&answer, "set-cookie"), "; Secure");
}

#[test]
fn signing_in_returns_to_a_page_of_the_portal() {
    let cluster = Cluster::without_nodes();
    Visitor::signed_in(&cluster, "admin");
    let stranger = Visitor::stranger(&cluster);
    let sign_in = |path: &str| stranger.post(path, &format!("name=admin&password={PASSWORD}"));
    assert_eq!(
        header(&sign_in(header(&stranger.get("/jobs?state=failed"), "location")), "location"),
        "/jobs?state=failed"
    );
    for elsewhere in ["//other.test", "/%5Cother.test", "/%09/other.test", "https://other.test"] {
        assert_eq!(header(&sign_in(&format!("/sign-in?next={elsewhere}")), "location"), "/");
    }
}

#[test]
fn a_session_serves_only_the_portals_own_pages_until_it_ends() {
    let cluster = Cluster::without_nodes();
    let admin = Visitor::signed_in(&cluster, "admin");
    for (name, value) in [("sec-fetch-site", "same-site"), ("origin", "https://other.test"), ("origin", "null")] {
        assert_page(admin.send(admin.form("/users").header(name, value), "name=eve"), 403, "Another site");
    }
    assert_eq!(cluster.users().count(), 1);
    assert_eq!(admin.get("/api/v1/jobs").status(), 401);
    assert_page(admin.get("/nowhere"), 404, "no page at this address");
    assert_page(admin.get("/jobs/%3Cb%3E"), 400, "&#60;b&#62;");

    let change = |current| admin.post("/account/password", &format!("current={current}&{}", new_password()));
    assert_page(change("wrong"), 422, "not your present password");
    assert_page(change(PASSWORD), 200, "Your password is changed");

    let mut events = BufReader::new(admin.get("/live/devices").into_body().into_reader()).lines().map(Result::unwrap);
    assert!(events.any(|line| line.contains("No node has joined")));
    assert_contains(header(&admin.post("/sign-out", ""), "set-cookie"), "Max-Age=0");
    assert_contains(&events.collect::<String>(), "event: end");
    assert_eq!(header(&admin.get("/"), "location"), "/sign-in");
    assert_page(admin.post("/users", "name=eve"), 401, "signed out");
}

#[test]
fn each_role_sees_only_its_own() {
    let cluster = Cluster::new();
    let id = cluster.user("ada", Role::User).succeed(saxpy(2)).id;
    cluster.user("bob", Role::User);
    cluster.user("vera", Role::Viewer);
    let [admin, ada, bob, vera] = ["admin", "ada", "bob", "vera"].map(|name| Visitor::signed_in(&cluster, name));
    let output = format!("/jobs/{id}/outputs/y?format=csv");
    assert_eq!(ada.get(&output).body_mut().read_to_string().unwrap().split_whitespace().collect::<String>(), "246");

    for path in [format!("/jobs/{id}"), format!("/jobs/{id}/log"), format!("/jobs/new?from={id}"), output] {
        assert_eq!([&admin, &ada, &bob, &vera].map(|it| it.get(&path).status()), [200, 200, 404, 403], "{path}");
    }
    for path in [format!("/jobs/{id}/cancel"), format!("/jobs/{id}/delete")] {
        assert_page(bob.post(&path, ""), 404, "no job");
    }
    assert_contains(&bob.get(&format!("/live/jobs/{id}")).body_mut().read_to_string().unwrap(), "you have no job");
    assert_page(bob.get("/jobs"), 200, "No jobs");
    assert_page(vera.get("/"), 200, "node/0");
    for path in ["/jobs", "/jobs/new", "/slices", "/users"] {
        assert_page(vera.get(path), 403, "ask an admin");
    }
    for path in ["/", "/nodes/node/remove", "/nodes/node/unconfined/true", "/users/admin/link", "/users/ada"] {
        assert_page(ada.post(path, "role=admin"), 403, "ask an admin");
    }

    admin.post("/users/vera", "role=user");
    assert_page(vera.get("/jobs"), 200, "No jobs");
    admin.post("/nodes/node/unconfined/true", "");
    assert!(cluster.node("node").unwrap().allow_unconfined);
    admin.post("/nodes/node/remove", "");
    assert_eq!(cluster.nodes().count(), 0);
}

#[test]
fn a_form_sent_twice_makes_one_job() {
    let cluster = Cluster::without_nodes();
    let admin = Visitor::signed_in(&cluster, "admin");
    let submit = |source: &str, buffer, csv: &str| {
        admin.submit(&[
            ("name=nonce", "1"),
            ("name=source", source),
            ("name=description", "steps = [{ kernel = 'k', global = [1], args = ['x'] }]"),
            ("name=buffer", buffer),
            ("name=file; filename=x.csv", csv),
        ])
    };
    let page = |csv| header(&submit("kernel void k() {}", "x", csv), "location").to_owned();
    assert_eq!(page("1\n2\n"), page("1\n2\n"));
    assert_ne!(page("1\n2\n"), page("1\n3\n"));

    assert_page(submit("kept", "x", "1\n2\nthree\n4\n"), 422, "x.csv");
    assert_page(submit("kept", "", "1\n"), 422, "is for no buffer");
    assert_page(submit(&" ".repeat(25 << 20), "x", "1\n"), 400, "more than 8.0 MiB of text");
    assert_eq!([cluster.jobs(JobFilter::default()).count(), cluster.arrays().count()], [2, 2]);
}

#[test]
fn older_jobs_are_on_the_next_page() {
    let cluster = Cluster::without_nodes();
    let ids: Vec<_> = (0..51).map(|a| cluster.start(saxpy(a))).collect();
    let admin = Visitor::signed_in(&cluster, "admin");
    assert_page(admin.get("/jobs?state=queued"), 200, &format!("?state=queued&#38;cursor={}", ids[1]));
    assert_page(admin.get(&format!("/jobs?state=queued&cursor={}", ids[1])), 200, &format!("job-{}", ids[0]));
    assert_page(admin.get("/jobs?state=failed"), 200, "No failed jobs");
}

#[test]
fn a_slice_is_shown_as_text_to_its_owner_and_admins_who_can_end_it() {
    let cluster = Cluster::new();
    let owner = cluster.user("ada", Role::User);
    cluster.user("bob", Role::User);
    let [admin, bob] = ["admin", "bob"].map(|name| Visitor::signed_in(&cluster, name));
    let wish = oclave_client::Wish { program: "<b>solver".into(), ..Default::default() };
    let program = oclave_client::Cluster::new(&owner, wish, |_| {}).unwrap();
    let lease = program.open(&program.offers()[0]).unwrap();
    lease.start(false, |_| {}).unwrap();
    for path in ["/slices", "/", "/devices/node/0"] {
        assert_page(admin.get(path), 200, "&#60;b&#62;solver");
    }
    assert_page(bob.get("/slices"), 200, "No active slices");
    let end = format!("/slices/{}/end", lease.id());
    assert_page(bob.post(&end, ""), 404, "no slice");
    admin.post(&end, "");
    assert_page(admin.get("/slices?state=ended"), 200, "Admin ended the slice");
}
