//! Measures a device as a job meets it: confined, and through a link.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use oclave_link::{Argument, Build, Code, Range, Recipe, Watch};
use oclave_protocol::api::Speed;
use oclave_runtime::{Device, Memory, Order, Program, Queue, Sink, Work};

/// Four independent chains of `float4`, which fill a CPU's vector units and a GPU's lanes alike.
const SOURCE: &str = "
kernel void churn(global float *out, float seed) {
    float4 a = seed + get_global_id(0), b = a + 1, c = a + 2, d = a + 3;
    for (int round = 0; round < 256; round++) {
        a = a * seed + 1, b = b * seed + 1, c = c * seed + 1, d = d * seed + 1;
    }
    if (a.x == seed) out[0] = dot(a + b, c + d);
}";
const OPERATIONS_PER_ITEM: f64 = 256.0 * 4.0 * 4.0 * 2.0;
const LONG_ENOUGH: Duration = Duration::from_millis(20);
const TRANSFER_BYTES: usize = 16 << 20;

pub fn speed(device: &Device) -> Result<Speed> {
    let queue = Queue::new(device.clone(), Order::Sequential);
    let memory = Memory::buffer(TRANSFER_BYTES, None);
    let code = Code::Source { text: SOURCE.to_owned(), headers: BTreeMap::new() };
    let program = Program::build(device, Build { recipe: Recipe::Executable(code), options: String::new() })?;
    let launch = |items| Work::Launch {
        program: program.clone(),
        kernel: 0,
        range: Range { dimensions: 1, offset: [0; 3], global: [items, 1, 1], local: None },
        arguments: vec![
            Argument::Memory { memory: memory.clone(), written: true },
            Argument::Value(0.5f32.to_le_bytes().into()),
        ],
    };
    let fastest = |work: &dyn Fn() -> Work| {
        (0..3).try_fold(Duration::MAX, |best, _| {
            let start = Instant::now();
            queue.enqueue(work(), &[], Watch::End).wait().map(|()| best.min(start.elapsed()))
        })
    };

    let mut items = 1 << 16;
    let flops = loop {
        let took = fastest(&|| launch(items))?;
        if took >= LONG_ENOUGH || items >= 1 << 30 {
            break items as f64 * OPERATIONS_PER_ITEM / took.as_secs_f64();
        }
        items *= 4;
    };
    let (place, bytes) = (memory.whole(), Arc::new(vec![1; TRANSFER_BYTES]));
    let rate = |took: Duration| TRANSFER_BYTES as f64 / took.as_secs_f64();
    Ok(Speed {
        flops,
        upload: rate(fastest(&|| Work::Write { memory: memory.clone(), place, source: bytes.clone() })?),
        download: rate(fastest(&|| Work::Read { memory: memory.clone(), place, sink: Arc::new(Discard) })?),
    })
}

struct Discard;

impl Sink for Discard {
    fn fill(&self, _: std::ops::Range<usize>, input: &mut dyn std::io::Read) -> std::io::Result<()> {
        std::io::copy(input, &mut std::io::sink()).map(drop)
    }
}
