use std::{
    io::{self, PipeWriter, Write},
    path::PathBuf,
    process::Command,
};

use crate::harness::{Cluster, Home, Run, Service};

/// A running `puppet.c`.
pub struct Puppet {
    pub process: Service,
    orders: Option<PipeWriter>,
    given: u32,
}

impl Puppet {
    /// Under `oclave run FLAGS`, as the admin.
    pub fn new(cluster: &Cluster, flags: &[&str]) -> Self {
        Self::under(cluster.oclave(&[&["run"], flags].concat()), &cluster.home)
    }

    /// The program's path becomes the last argument of `command`.
    pub fn under(mut command: Command, home: &Home) -> Self {
        let (input, orders) = io::pipe().unwrap();
        command.arg(compiled(home)).stdin(input);
        Self { process: Service::start(command), orders: Some(orders), given: 0 }
    }

    /// How many it sees, once it has started.
    pub fn devices(&mut self) -> usize {
        self.process.line("devices:").parse().unwrap()
    }

    pub fn order(&mut self, order: &str) {
        self.given += 1;
        writeln!(self.orders.as_ref().unwrap(), "{order}").unwrap();
    }

    pub fn has_answered(&self) -> bool {
        self.process.log().contains(&format!("done {}:", self.given))
    }

    /// Of the last order.
    #[track_caller]
    pub fn status(&mut self) -> i32 {
        self.process.line(&format!("done {}:", self.given)).parse().unwrap()
    }

    #[track_caller]
    pub fn does(&mut self, orders: &[&str]) -> &mut Self {
        for order in orders {
            self.order(order);
            assert_eq!(self.status(), 0, "{order}");
        }
        self
    }

    /// Expects an OpenCL error.
    #[track_caller]
    pub fn fails(&mut self, order: &str) {
        self.order(order);
        assert!(self.status() < 0, "{order}");
    }

    /// The lines that Oclave has printed.
    pub fn remarks(&self) -> Vec<String> {
        self.process.log().lines().filter_map(|line| line.strip_prefix("oclave: ")).map(String::from).collect()
    }

    #[track_caller]
    pub fn quits(&mut self) {
        self.orders = None;
        assert!(self.process.exit().success());
    }
}

fn compiled(home: &Home) -> PathBuf {
    let path = home.path("puppet");
    if !path.exists() {
        let source = home.write("puppet.c", include_str!("puppet.c"));
        home.command("cc").arg(source).args(["-o", "puppet", "-l:libOpenCL.so.1"]).succeeds();
    }
    path
}
