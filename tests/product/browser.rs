//! The pages, in a real browser.

mod chromium;
mod http;

use oclave_client::JobFilter;
use oclave_protocol::api::{JobState, UserChange};
use serde_json::json;

use self::chromium::{Browser, PASSWORD};
use crate::harness::{Cluster, Jobs, assert_contains, endless, saxpy};

const HOSTILE: &str = "</textarea></pre><img src=x onerror=alert(1)>&amp;";

#[test]
fn people_sign_in_and_manage_accounts() {
    let cluster = Cluster::without_nodes();
    let browser = Browser::signed_in(&cluster);
    browser.see("main", "No node has joined yet");
    browser.click("Add a node");
    browser.see("#join", "oclave agent --join oclave-join-");

    browser.click("Sign out");
    browser.see("h1", "Sign in");
    browser.go("/users");
    browser.fill("name", "admin");
    browser.fill("password", "not the password");
    browser.click("Sign in");
    browser.see("#refusal", "password is wrong");
    browser.fill("password", PASSWORD);
    browser.click("Sign in");
    browser.see("h1", "Users");

    browser.fill("name", "ada");
    browser.click("Add a user");
    browser.follow_link(&browser.see("#link", "/sign-in/"));
    browser.see("#who", "ada");
    assert!(!browser.see("nav", "Jobs").contains("Users"));

    browser.click("Account");
    browser.fill("name", "notebook");
    browser.click("Create a token");
    let secret = browser.see("#secret", "ocl_");
    let ada = oclave_client::Client::new(cluster.address().clone(), secret.as_str().into()).unwrap();
    assert_eq!(ada.me().unwrap().name, "ada");
    browser.click("Revoke…");
    browser.click("Revoke");
    browser.until("!document.querySelector('#tokens')");
    assert_eq!(ada.me().unwrap_err().status(), Some(401));

    browser.go("/");
    cluster.change_user("ada", &UserChange { disabled: Some(true), role: None }).unwrap();
    browser.see("#connection", "you are signed out");
    browser.assert_quiet(&["status of 401"]);
}

#[test]
fn pages_follow_the_cluster() {
    let mut cluster = Cluster::without_nodes();
    let browser = Browser::signed_in(&cluster);
    cluster.add_node("node");
    browser.see(".devices", "Free");
    browser.eval("document.querySelector('.devices a').focus()");
    browser.eval("getSelection().selectAllChildren(document.querySelector('h2'))");

    let job = cluster.start(endless());
    browser.see(".devices", "In use");
    browser.until("parseInt(document.querySelector('[data-label=Busy]').innerText) > 0");
    assert_eq!(
        browser.eval("[document.activeElement.pathname, `${getSelection()}`]"),
        json!(["/devices/node/0", "node"])
    );

    // More than the six connections that a browser keeps to a host.
    for _ in 0..7 {
        browser.open_tab("/jobs");
    }
    browser.see(".jobs", "Running");
    browser.click("spin");
    browser.click("Cancel the job…");
    browser.click("Cancel the job");
    browser.see("#state", "Cancelled");
    assert_eq!(cluster.ended(job).state, JobState::Cancelled);
    browser.click("Delete…");
    browser.click("Delete");
    browser.see("main", "No jobs");

    browser.return_to_first_tab();
    browser.see(".devices", "Free");
    browser.go("/devices/node/0");
    browser.see(".properties", "CL_DEVICE_MAX_WORK_GROUP_SIZE");
    browser.assert_quiet(&[]);

    cluster.portal.kill();
    browser.see("#connection", "connection to the portal is lost");
    cluster.restart_portal();
    browser.until("!document.querySelector('#connection').innerText");
    cluster.kill_agent("node");
    browser.see("main", "The node node is offline");
}

#[test]
fn the_form_runs_a_job() {
    let mut cluster = Cluster::without_nodes();
    let browser = Browser::signed_in(&cluster);
    browser.go("/jobs/new");
    browser.click("Run the job");
    browser.see("#reason", "Why it waits");
    browser.eval("window.notReloaded = true");
    cluster.add_node("node");
    assert_eq!(browser.see("#output-y tbody", "6"), "0 2 4 6");
    browser.see("#timings", "Kernels");
    assert_eq!(browser.eval("window.notReloaded"), true);

    browser.click("Edit and run again");
    let description = "buffers.x = { type = 'float32', skip_columns = 1, shape = [3] }\n\
        buffers.y = { type = 'float32', shape = [3], output = true }\n\
        steps = [{ kernel = 'saxpy', global = [3], args = [10, 'x', 'BUFFER'] }]";
    browser.fill("description", description);
    browser.fill("buffer", "x");
    browser.choose_file(&cluster.home.write("Data.CSV", "n;x\r\n1;1,5\r\n2;2,5\r\n3;3,5\r\n"));
    browser.click("Run the job");
    browser.see("#refusal", "steps[0].args[2]");
    assert_eq!(browser.eval("document.querySelector('[aria-invalid]').value"), description);
    assert_eq!(cluster.arrays().count(), 1, "a refused form leaves no array behind");

    browser.fill("description", &description.replace("BUFFER", "y"));
    browser.click("Run the job");
    assert_eq!(browser.see("#output-y tbody", "35"), "0 15 25 35");
    browser.assert_quiet(&["status of 422"]);
}

#[test]
fn the_form_works_without_script() {
    let cluster = Cluster::without_nodes();
    let browser = Browser::with_flags(&cluster, &["--blink-settings=scriptEnabled=false"]);
    browser.follow_link(&cluster.sign_in_link("admin").unwrap().link);
    browser.go("/jobs/new");
    let source = format!("\n// {HOSTILE}\nkernel void k() {{}}");
    browser.fill("source", &source);
    browser.fill("description", "steps = [{ kernel = 'k', global = [1]");
    browser.click("Run the job");
    browser.see("#refusal", "line 1");
    browser.see("main", "choose them again");

    browser.fill("description", r#"{ "steps": [{ "kernel": "k", "global": [1], "args": [] }] }"#);
    browser.click("Run the job");
    browser.see("#state", "Queued");
    let job = cluster.jobs(JobFilter::default()).next().unwrap().unwrap();
    assert_eq!(cluster.job_description(job.id).unwrap().source, source);
}

#[test]
fn hostile_text_stays_text() {
    let mut cluster = Cluster::without_nodes();
    let browser = Browser::signed_in(&cluster);
    cluster.add_node_with("node", |agent| _ = agent.args(["--label", "room=<b>7"]));
    browser.see(".tag", "room=<b>7");

    browser.click("Jobs");
    let mut job = saxpy(1);
    job["name"] = HOSTILE.into();
    job["buffers"]["y"]["shape"] = json!([20, 30]);
    job["source"] = format!(
        r#"kernel void saxpy(float a, global float *x, global float *y) {{
            if (get_global_id(0) == 0) printf("one\r\n\nevent: end\n{HOSTILE}\n");
        }}"#
    )
    .into();
    let id = cluster.succeed(job).id;
    browser.see(".jobs", HOSTILE);
    browser.go(&format!("/jobs/{id}"));
    for part in ["h1", "#log", "#source"] {
        browser.see(part, HOSTILE);
    }
    browser.until("document.querySelector('#output-y img').naturalWidth === 30");
    browser.click("Edit and run again");
    browser.see("h1", "New job");
    assert_contains(browser.eval("document.forms[1].source.value").as_str().unwrap(), HOSTILE);
    browser.assert_quiet(&[]);
}
