//! Times `clbench.c` on the local driver and through Oclave, over TLS on loopback.
//!
//! `cargo bench --bench programs [-- CASE...]`. `OCLAVE_BENCH_PEER` is a shell command that runs `clbench`, with the
//! same arguments, through a peer such as PoCL-Remote: it is then timed in the same run.

#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../tests/product"]
mod product {
    pub mod harness;
}

use std::{env, process::Command};

use comfy_table::{Table, presets};
use product::harness::{Cluster, Run};

/// Each contender runs this often, in turns, and its median counts.
const ROUNDS: usize = 3;

fn main() {
    let cluster = Cluster::new();
    let clbench = cluster.home.path("clbench");
    Command::new("cc").args(["-O2", "benches/clbench.c", "-l:libOpenCL.so.1", "-o"]).arg(&clbench).succeeds();
    let device = cluster.device("node", 0).unwrap().info.name;
    let mut arguments = ["-s", "0.3"].map(String::from).to_vec();
    arguments.extend(env::args().skip(1).filter(|argument| argument != "--bench"));

    let mut contenders = vec![Command::new(&clbench), cluster.oclave(&["run", "--", clbench.to_str().unwrap()])];
    contenders[0].args(["-d", &device]);
    contenders[1].env("OCLAVE_LINK", "tcp").envs(env::var("OCLAVE_LANES").map(|lanes| ("OCLAVE_LANES", lanes)));
    if let Ok(peer) = env::var("OCLAVE_BENCH_PEER") {
        contenders.push_mut(Command::new("sh")).args(["-c", &format!("{peer} \"$@\""), "peer"]);
    }
    contenders.iter_mut().for_each(|contender| _ = contender.args(&arguments));
    let rounds: Vec<Vec<_>> = (0..ROUNDS).map(|_| contenders.iter_mut().map(figures).collect()).collect();

    let mut table = Table::new();
    let header = [device.as_str(), "Local", "Oclave", "Peer", "Times better"];
    table.load_style(presets::ASCII_MARKDOWN).set_header(&header[..if contenders.len() == 3 { 5 } else { 3 }]);
    for (index, Figure { case, unit, .. }) in rounds[0][0].iter().enumerate() {
        let median = |contender: usize| {
            let mut values: Vec<_> = rounds.iter().map(|round| round[contender][index].value).collect();
            *values.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
        };
        let mut row = vec![format!("{case}, {unit}")];
        row.extend((0..contenders.len()).map(|contender| median(contender).to_string()));
        if contenders.len() == 3 {
            let ratio = median(1) / median(2);
            row.push(format!("{:.1}", if unit == "us" { ratio.recip() } else { ratio }));
        }
        table.add_row(row);
    }
    println!("{table}");
}

struct Figure {
    case: String,
    value: f64,
    unit: String,
}

fn figures(clbench: &mut Command) -> Vec<Figure> {
    let figure = |line: &str| match *line.split('\t').collect::<Vec<_>>() {
        [case, value, unit] => Figure { case: case.into(), value: value.parse().unwrap(), unit: unit.into() },
        _ => panic!("clbench printed {line:?}"),
    };
    clbench.succeeds().lines().map(figure).collect()
}
