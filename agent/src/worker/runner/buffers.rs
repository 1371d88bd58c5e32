//! A job's buffers on the device, and their way there and back, in pieces so that memory stays bounded.

use std::{
    collections::{HashMap, VecDeque},
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    sync::Arc,
};

use bytes::Bytes;
use oclave_link::{PIECE_BYTES, Place, Watch};
use oclave_protocol::{
    ArrayId, ElementType, Size,
    api::{ErrorCode, JobError},
    limits,
    plan::{Buffer, Contents, Keep, Plan},
};
use oclave_runtime::{Collected, Event, Memory, Queue, Work};

use super::{bad_value, failed};
use crate::channel::Channel;

/// Pieces on their way at once, so that files, the link and the device all keep busy.
const AHEAD: usize = 4;

/// Whether a buffer's output goes into a file, rather than into the job's report.
pub fn is_spooled(buffer: &Buffer) -> bool {
    buffer.keep == Keep::Frames || (buffer.keep == Keep::Final && buffer.layout.bytes() > limits::SMALL_ARRAY_BYTES)
}

/// What the agent has handed over for one job.
pub struct Files {
    inputs: HashMap<ArrayId, Input>,
    /// By buffer.
    spools: HashMap<usize, File>,
}

enum Input {
    Small(Bytes),
    Large(File),
}

impl Files {
    pub fn receive(plan: &Plan, inputs: Vec<(ArrayId, Option<Bytes>)>, channel: &Channel) -> io::Result<Self> {
        let inputs = inputs.into_iter().map(|(id, bytes)| match bytes {
            Some(bytes) => Ok((id, Input::Small(bytes))),
            None => Ok((id, Input::Large(channel.receive_file()?))),
        });
        let inputs = inputs.collect::<io::Result<_>>()?;
        let spooled = plan.buffers.iter().enumerate().filter(|(_, buffer)| is_spooled(buffer));
        Ok(Self {
            inputs,
            spools: spooled.map(|(index, _)| Ok((index, channel.receive_file()?))).collect::<io::Result<_>>()?,
        })
    }

    fn read(&self, array: ArrayId, start: usize, length: usize) -> io::Result<Vec<u8>> {
        match self.inputs.get(&array).ok_or(io::ErrorKind::NotFound)? {
            Input::Small(bytes) => Ok(bytes.get(start..start + length).ok_or(io::ErrorKind::UnexpectedEof)?.to_vec()),
            Input::Large(file) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, start as u64).map(|()| bytes)
            }
        }
    }
}

pub struct Buffers<'a> {
    planned: &'a [Buffer],
    /// What each name stands for now; a swap exchanges two.
    memory: Vec<Memory>,
    files: &'a Files,
    queue: &'a Queue,
}

impl<'a> Buffers<'a> {
    pub fn upload(plan: &'a Plan, files: &'a Files, queue: &'a Queue) -> Result<Self, JobError> {
        let memory = plan.buffers.iter().map(|buffer| Memory::buffer(buffer.layout.bytes() as usize, None)).collect();
        let buffers = Self { planned: &plan.buffers, memory, files, queue };
        for (index, buffer) in plan.buffers.iter().enumerate() {
            match &buffer.contents {
                Contents::Zeros => buffers.fill(index, vec![0; buffer.layout.element.size()]),
                Contents::Bytes(bytes) => drop(buffers.write(index, 0, bytes.to_vec(), Watch::Nothing)),
                Contents::Array { id, element } => buffers.load(index, *id, *element)?,
            }
        }
        queue.finish().map_err(failed)?;
        Ok(buffers)
    }

    pub fn memory(&self, buffer: usize) -> Memory {
        self.memory[buffer].clone()
    }

    pub fn swap(&mut self, one: usize, other: usize) {
        self.memory.swap(one, other);
    }

    pub fn fill(&self, buffer: usize, pattern: Vec<u8>) {
        let memory = self.memory(buffer);
        self.queue.enqueue(Work::Fill { place: memory.whole(), memory, pattern }, &[], Watch::Nothing);
    }

    pub fn starts_with_zero(&self, buffer: usize) -> Result<bool, JobError> {
        let element = self.planned[buffer].layout.element;
        let first = self.finish_read(self.read(buffer, Place::Span { offset: 0, size: element.size() }))?;
        Ok(element.decode(&first).all(|part| part.real() == 0.0))
    }

    pub fn read_whole(&self, buffer: usize) -> Result<Vec<u8>, JobError> {
        self.finish_read(self.read(buffer, self.memory[buffer].whole()))
    }

    /// Adds the buffer's contents to its spool, or gives them if it has none.
    pub fn keep(&self, buffer: usize) -> Result<Option<Bytes>, JobError> {
        let Some(mut spool) = self.files.spools.get(&buffer) else { return Ok(Some(self.read_whole(buffer)?.into())) };
        let Buffer { name, layout, .. } = &self.planned[buffer];
        if spool.metadata().map_err(node_failed)?.len() + layout.bytes() > limits::ARRAY_BYTES {
            let message = format!("output \"{name}\" grew past the limit of {}", Size(limits::ARRAY_BYTES).rounded());
            return Err(JobError::new(ErrorCode::OutputTooLarge, message));
        }
        let mut reads = self.memory[buffer].whole().pieces(PIECE_BYTES).map(|piece| self.read(buffer, piece));
        let mut ahead: VecDeque<_> = reads.by_ref().take(AHEAD).collect();
        while let Some(read) = ahead.pop_front() {
            let bytes = self.finish_read(read)?;
            ahead.extend(reads.next());
            self.queue.flush();
            spool.write_all(&bytes).map_err(node_failed)?;
        }
        Ok(None)
    }

    fn load(&self, buffer: usize, array: ArrayId, stored: ElementType) -> Result<(), JobError> {
        let Buffer { name, layout, .. } = &self.planned[buffer];
        let (elements, step) = (layout.elements() as usize, PIECE_BYTES / layout.element.size());
        let mut ahead = VecDeque::<Event>::new();
        for first in (0..elements).step_by(step) {
            let length = step.min(elements - first) * stored.size();
            let mut bytes = self.files.read(array, first * stored.size(), length).map_err(node_failed)?;
            if stored != layout.element {
                let converted = stored.convert(&std::mem::take(&mut bytes), layout.element, &mut bytes);
                converted.map_err(|error| bad_value(&format!("buffers.{name}"), error.after(first as u64)))?;
            }
            ahead.push_back(self.write(buffer, first * layout.element.size(), bytes, Watch::End));
            self.queue.flush();
            ahead.drain(..ahead.len().saturating_sub(AHEAD)).try_for_each(|written| written.wait()).map_err(failed)?;
        }
        Ok(())
    }

    fn write(&self, buffer: usize, offset: usize, bytes: Vec<u8>, watch: Watch) -> Event {
        let place = Place::Span { offset, size: bytes.len() };
        self.queue.enqueue(Work::Write { memory: self.memory(buffer), place, source: Arc::new(bytes) }, &[], watch)
    }

    fn read(&self, buffer: usize, place: Place) -> (Event, Arc<Collected>) {
        let bytes = Arc::new(Collected::default());
        (
            self.queue.enqueue(Work::Read { memory: self.memory(buffer), place, sink: bytes.clone() }, &[], Watch::End),
            bytes,
        )
    }

    /// Bytes that follow a failed step are no result.
    fn finish_read(&self, (event, bytes): (Event, Arc<Collected>)) -> Result<Vec<u8>, JobError> {
        let read = event.wait();
        self.queue.take_failure().and(read).map_err(failed)?;
        Ok(bytes.take())
    }
}

fn node_failed(error: io::Error) -> JobError {
    JobError::new(ErrorCode::NodeFailed, format!("the node could not read or write the job's data: {error}"))
}
