//! The protocol's rules, through its public interface.

mod expressions;
mod numbers;
mod plans;
mod text;

use oclave_protocol::{ArrayId, ElementType, Invalid, Layout, from_json, plan::Plan, spec::JobSpec};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

/// The one array that the user may read: `complex64 [4, 6]`.
const STORED: ArrayId = ArrayId(7);

/// Plans a small, sound job after replacing some of its top-level fields.
fn plan(changes: Value) -> Result<Plan, Invalid> {
    let mut job = json!({
        "source": "kernel void k() {}",
        "params": { "n": 10, "half": 0.5 },
        "buffers": { "x": { "type": "float32", "shape": [2, 3] }, "y": { "type": "uint8", "values": [1, 2] } },
        "steps": [{ "kernel": "k", "global": [1] }],
    });
    job.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let stored = |id| (id == STORED).then(|| Layout { element: ElementType::Complex64, shape: vec![4, 6] });
    from_json::<JobSpec>(job.to_string().as_bytes())?.plan(&stored)
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Config::default() }
}
