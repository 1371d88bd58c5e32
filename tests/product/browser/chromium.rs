//! A real Chromium, used as a person would use it. Every look waits, because pages change by themselves.

use std::path::Path;

use serde_json::Value;
use thirtyfour::{LoggingPrefsLogLevel, prelude::*};
use tokio::runtime::Runtime;

use crate::harness::{Cluster, Home, Service, eventually, free_port};

pub const PASSWORD: &str = "correct horse battery";

pub struct Browser {
    url: String,
    driver: WebDriver,
    runtime: Runtime,
    _chromedriver: Service,
    _home: Home,
}

impl Browser {
    pub fn new(cluster: &Cluster) -> Self {
        Self::with_flags(cluster, &[])
    }

    pub fn with_flags(cluster: &Cluster, flags: &[&str]) -> Self {
        let (home, port) = (Home::new(), free_port());
        let mut command = home.command("chromedriver");
        command.arg(format!("--port={port}"));
        let mut chromedriver = Service::start(command);
        chromedriver.line("ChromeDriver was started successfully");

        let mut wishes = DesiredCapabilities::chrome();
        let usual = ["--headless", "--window-size=1280,900", "--disable-dev-shm-usage", "--disable-gpu"];
        let only_loopback = [
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        for flag in usual.into_iter().chain(only_loopback).chain(as_root).chain(flags.iter().copied()) {
            wishes.add_arg(flag).unwrap();
        }
        wishes.set_browser_log_level(LoggingPrefsLogLevel::Warning).unwrap();
        let runtime = Runtime::new().unwrap();
        let driver = runtime.block_on(WebDriver::new(format!("http://127.0.0.1:{port}"), wishes)).unwrap();
        Self { url: cluster.url(), driver, runtime, _chromedriver: chromedriver, _home: home }
    }

    pub fn signed_in(cluster: &Cluster) -> Self {
        let browser = Self::new(cluster);
        browser.follow_link(&cluster.sign_in_link("admin").unwrap().link);
        browser
    }

    pub fn follow_link(&self, link: &str) {
        self.go(link.strip_prefix(&self.url).unwrap());
        self.fill("password", PASSWORD);
        self.fill("again", PASSWORD);
        self.click("Save it and sign in");
        self.see("h1", "Devices");
    }

    pub fn go(&self, path: &str) {
        self.runtime.block_on(self.driver.goto(format!("{}{path}", self.url))).unwrap();
    }

    pub fn open_tab(&self, path: &str) {
        self.runtime.block_on(async { self.driver.switch_to_window(self.driver.new_tab().await?).await }).unwrap();
        self.go(path);
    }

    pub fn return_to_first_tab(&self) {
        let first = async { self.driver.switch_to_window(self.driver.windows().await?.remove(0)).await };
        self.runtime.block_on(first).unwrap();
    }

    /// The first visible button or link with this text.
    #[track_caller]
    pub fn click(&self, label: &str) {
        let click = async || {
            let labelled = By::XPath(format!("(//button | //a)[normalize-space() = '{label}']"));
            for element in self.driver.find_all(labelled).await.ok()? {
                if element.is_displayed().await.ok()? {
                    return element.click().await.ok();
                }
            }
            None
        };
        eventually(&format!("{label:?} to take a click"), || self.runtime.block_on(click()));
    }

    /// Replaces the text of the first visible field of this name.
    pub fn fill(&self, name: &str, text: &str) {
        let field = self.find(&format!("[name={name}]:not([hidden])"));
        self.runtime.block_on(async { field.clear().await.and(field.send_keys(text).await) }).unwrap();
    }

    pub fn choose_file(&self, path: &Path) {
        self.runtime.block_on(self.find("[type=file]").send_keys(path.to_str().unwrap())).unwrap();
    }

    /// Waits until an element holds `part`, and gives all its text with single spaces.
    #[track_caller]
    pub fn see(&self, selector: &str, part: &str) -> String {
        let look = async || {
            let text = self.driver.find(By::Css(selector)).await.ok()?.text().await.ok()?;
            Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| text.contains(part))
        };
        eventually(&format!("{part:?} in {selector}"), || self.runtime.block_on(look()))
    }

    pub fn eval(&self, expression: &str) -> Value {
        self.runtime.block_on(self.driver.execute(format!("return {expression}"), [])).unwrap().json().clone()
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        eventually(condition, || self.eval(condition).as_bool().filter(|&holds| holds));
    }

    /// The console must hold no warning or error, but for those that mention one of `expected`.
    #[track_caller]
    pub fn assert_quiet(&self, expected: &[&str]) {
        let mut entries = self.runtime.block_on(self.driver.browser_log()).unwrap();
        entries.retain(|entry| !expected.iter().any(|part| entry.message.contains(part)));
        assert!(entries.is_empty(), "{entries:#?}");
    }

    fn find(&self, selector: &str) -> WebElement {
        eventually(selector, || self.runtime.block_on(self.driver.find(By::Css(selector))).ok())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let page = self.runtime.block_on(async { self.driver.find(By::Tag("body")).await?.text().await });
            eprintln!("--- the page showed:\n{}", page.unwrap_or_default());
        }
        // Killing chromedriver would leave the browser running.
        self.runtime.block_on(self.driver.clone().quit()).ok();
    }
}
