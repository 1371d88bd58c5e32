use std::{io::Read, time::Duration};

use bytemuck::Pod;
use oclave_client::{Client, Error};
use oclave_protocol::{
    JobId,
    api::{Format, Job, JobError, JobState},
};
use serde_json::{Value, json};

use super::eventually;

/// Jobs written as `json!`, for any caller.
pub trait Jobs {
    fn client(&self) -> &Client;

    #[track_caller]
    fn try_start(&self, job: Value) -> Result<Job, Error> {
        self.client().submit(&oclave_protocol::deserialize(job).unwrap(), None, Duration::ZERO)
    }

    #[track_caller]
    fn start(&self, job: Value) -> JobId {
        self.try_start(job).unwrap().id
    }

    /// To its end, whichever that is.
    #[track_caller]
    fn run(&self, job: Value) -> Job {
        self.ended(self.start(job))
    }

    #[track_caller]
    fn succeed(&self, job: Value) -> Job {
        self.succeeded(self.start(job))
    }

    #[track_caller]
    fn fail(&self, job: Value) -> JobError {
        let job = self.run(job);
        job.error.unwrap_or_else(|| panic!("expected the job to fail, but it {}", job.state))
    }

    #[track_caller]
    fn ended(&self, id: JobId) -> Job {
        let ask = || Some(self.client().job(id, Duration::from_secs(5)).unwrap()).filter(|job| job.state.has_ended());
        eventually("the job to end", ask)
    }

    #[track_caller]
    fn succeeded(&self, id: JobId) -> Job {
        let job = self.ended(id);
        assert_eq!(job.state, JobState::Succeeded, "{:?}\n{}", job.error, self.client().job_log(id).unwrap());
        job
    }

    /// Waits for a condition, which must come to hold before the job ends.
    #[track_caller]
    fn until(&self, id: JobId, holds: impl Fn(&Job) -> bool) -> Job {
        let ask =
            || Some(self.client().job(id, Duration::ZERO).unwrap()).filter(|it| holds(it) || it.state.has_ended());
        let job = eventually("the job to get there", ask);
        assert!(holds(&job), "the job ended first: {job:?}");
        job
    }

    /// All the elements of an output.
    #[track_caller]
    fn output<T: Pod>(&self, job: &Job, name: &str) -> Vec<T> {
        let mut bytes = Vec::new();
        self.client().read_output(job.id, name, Format::Raw).unwrap().read_to_end(&mut bytes).unwrap();
        bytemuck::pod_collect_to_vec(&bytes)
    }
}

impl Jobs for Client {
    fn client(&self) -> &Client {
        self
    }
}

/// The values that came with a small output.
#[track_caller]
pub fn values(job: &Job, name: &str) -> Vec<f64> {
    job.outputs[name].values.as_ref().unwrap().iter().map(|value| value.real()).collect()
}

/// Its output `y` is `[a, 2a, 3a]`.
pub fn saxpy(a: i32) -> Value {
    json!({
        "source": "kernel void saxpy(float a, global const float *x, global float *y) {
            size_t i = get_global_id(0);
            y[i] += a * x[i];
        }",
        "buffers": {
            "x": { "type": "float32", "values": [1, 2, 3] },
            "y": { "type": "float32", "shape": [3], "output": true },
        },
        "steps": [{ "kernel": "saxpy", "global": [3], "args": [a, "x", "y"] }],
    })
}

/// Holds its device for minutes. It does end, since not every GPU can be taken back from a kernel that does not.
pub fn endless() -> Value {
    json!({
        "source": "kernel void spin(global int *on) {
            uint x = *on;
            for (ulong round = 0; round < 100000000000; round++) x = (x ^ x >> 7) * 2654435761u;
            *on = x;
        }",
        "buffers": { "on": { "type": "int32", "values": [1] } },
        "steps": [{ "kernel": "spin", "global": [1], "args": ["on"] }],
    })
}
