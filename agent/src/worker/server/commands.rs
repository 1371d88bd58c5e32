//! Carries out one request.

use std::{
    collections::hash_map::Entry,
    io::{self, Read},
    ptr,
};

use oclave_link::{
    Argument, Command, MemoryId, Notice, PIECE_BYTES, Place, ProgramId, Range, Request, Sampler, Status, Watch,
};
use opencl3::{
    error_codes::*,
    kernel::set_kernel_arg,
    types::{cl_command_queue, cl_event, cl_kernel, cl_mem},
};

use super::{Server, Stop, stream::Ended, transfers};
use crate::worker::cl::{self, Owned};

impl Server<'_> {
    pub(super) fn execute(&mut self, Request { command, watch }: Request, payload: usize) -> Result<(), Stop> {
        let only_builds = matches!(command, Command::Build(..) | Command::FetchBinary(_) | Command::Forget(_));
        if let Some(started) = self.started.take_if(|_| !only_builds) {
            started.wait();
        }
        if self.backend.stream.must_drain_for(watch) {
            self.drain()?;
        }
        let mut ended = Ended { request: self.request, watch, ..Ended::default() };
        match command {
            Command::Create(id, allocation) => self.memories.create(id, allocation),
            Command::Release(id) => self.memories.release(id),
            Command::Marker => {}
            Command::Build(id, build) => self.backend.builder.build(id, *build, &self.programs),
            Command::FetchBinary(id) => {
                let binary = self.programs.get(&id).ok_or(CL_INVALID_PROGRAM).and_then(|program| program.binary());
                self.sender.send(&Notice::Binary(id, binary), 0)?;
            }
            Command::Forget(id) => drop(self.programs.remove(&id)),
            Command::Write(id, place) if payload == place.bytes() => return self.write(id, place, ended),
            Command::Read(id, place) if place.bytes() <= PIECE_BYTES => return self.read(id, place, ended),
            Command::Write(..) | Command::Read(..) => {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "a transfer of the wrong size").into());
            }
            Command::Fill { memory, place, pattern } => {
                let target = self.locate(memory, place);
                // SAFETY: `submit` gives a valid place for the event.
                return self.submit(ended, |queue, event| unsafe { transfers::fill(queue, target?, &pattern, event) });
            }
            Command::Copy { from, to } => {
                let (from, to) = (self.locate(from.0, from.1), self.locate(to.0, to.1));
                // SAFETY: as above.
                return self.submit(ended, |queue, event| unsafe { transfers::copy(queue, from?, to?, event) });
            }
            Command::Launch { program, kernel, range, arguments } => {
                ended.prints = self.programs.get(&program).is_some_and(|program| program.info.prints);
                let kernel = self.prepare(program, kernel, &arguments);
                // SAFETY: as above.
                return self.submit(ended, |queue, event| unsafe { launch(queue, kernel?, &range, event) });
            }
        }
        self.backend.stream.pass(ended)
    }

    fn write(&mut self, id: MemoryId, place: Place, mut ended: Ended) -> Result<(), Stop> {
        self.backend.meter.update(|usage| usage.written += place.bytes() as u64);
        if let Some(bytes) = self.shared(id, place, ended.watch) {
            self.report()?;
            if self.backend.stream.is_idle() {
                // SAFETY: the buffer is alive, and the device is idle.
                self.receiver.read_exact(unsafe { &mut *bytes })?;
                return self.backend.stream.pass(ended);
            }
        }
        let host = self.stage(place, false, &mut ended)?;
        // SAFETY: these bytes are this request's, and the device has not been told of them yet.
        self.receiver.read_exact(unsafe { &mut *host })?;
        let target = self.locate(id, place);
        // SAFETY: the staged bytes are kept until the command has ended.
        self.submit(ended, |queue, event| unsafe { transfers::write(queue, target?, host.cast(), event) })
    }

    fn read(&mut self, id: MemoryId, place: Place, mut ended: Ended) -> Result<(), Stop> {
        self.backend.meter.update(|usage| usage.read += place.bytes() as u64);
        if let Some(bytes) = self.shared(id, place, ended.watch) {
            self.drain()?;
            // SAFETY: the buffer is alive, and the device is idle.
            self.sender.send_with(&Notice::Data { request: self.request }, unsafe { &*bytes })?;
            return self.backend.stream.pass(ended);
        }
        let host = self.stage(place, true, &mut ended)?;
        let source = self.locate(id, place);
        // SAFETY: the staged bytes are kept until the command has ended.
        self.submit(ended, |queue, event| unsafe { transfers::read(queue, source?, host.cast(), event) })
    }

    /// A transfer that the device is to time has to be the device's own.
    fn shared(&self, id: MemoryId, place: Place, watch: Watch) -> Option<*mut [u8]> {
        self.memories.get(id).ok().filter(|_| watch != Watch::Times)?.shared(place)
    }

    fn stage(&mut self, place: Place, is_read: bool, ended: &mut Ended) -> Result<*mut [u8], Stop> {
        self.wait_until(|backend| backend.staging.has_room(place.bytes()))?;
        let staging = &mut self.backend.staging;
        let staged = ended.staged.insert(staging.take(place.bytes(), is_read));
        Ok(staging.bytes(staged))
    }

    fn locate(&self, id: MemoryId, place: Place) -> Result<(cl_mem, Place), Status> {
        Ok((self.memories.get(id)?.at(place)?, place))
    }

    fn submit(
        &mut self,
        ended: Ended,
        enqueue: impl FnOnce(cl_command_queue, *mut cl_event) -> Result<Status, Status>,
    ) -> Result<(), Stop> {
        let Err((status, mut ended)) = self.backend.stream.submit(ended, enqueue) else { return Ok(()) };
        self.sender.send(&Notice::Failed { request: self.request, status }, 0)?;
        ended.staged.iter_mut().for_each(|staged| staged.is_read = false);
        self.backend.stream.pass(ended)
    }

    /// The kernel, with its arguments set.
    fn prepare(
        &mut self,
        program: ProgramId,
        kernel: u32,
        arguments: &[Argument<MemoryId>],
    ) -> Result<cl_kernel, Status> {
        let program = self.programs.get(&program).ok_or(CL_INVALID_PROGRAM)?;
        let (kernel, info) =
            program.kernels.iter().zip(&program.info.kernels).nth(kernel as usize).ok_or(CL_INVALID_KERNEL)?;
        if arguments.len() != info.parameters.len() {
            return Err(CL_INVALID_KERNEL_ARGS);
        }
        let kernel = kernel.get();
        for (index, argument) in (0..).zip(arguments) {
            let handle = match argument {
                Argument::Memory { memory, .. } => self.memories.get(*memory)?.handle(),
                Argument::Sampler(sampler) => self.sampler(*sampler)?,
                _ => ptr::null_mut(),
            };
            let (size, value) = match argument {
                Argument::Value(bytes) => (bytes.len(), bytes.as_ptr().cast()),
                Argument::Local(bytes) => (*bytes, ptr::null()),
                _ => (size_of_val(&handle), ptr::from_ref(&handle).cast()),
            };
            // SAFETY: `value` has `size` bytes or is null. A forged handle can harm only its own user's worker.
            unsafe { set_kernel_arg(kernel, index, size, value) }?;
        }
        Ok(kernel)
    }

    fn sampler(&mut self, sampler: Sampler) -> Result<*mut std::ffi::c_void, Status> {
        Ok(match self.samplers.entry(sampler) {
            Entry::Occupied(known) => known.get().get(),
            Entry::Vacant(new) => {
                let Sampler { normalized, addressing, filter } = sampler;
                let made =
                    cl3::sampler::create_sampler(self.backend.context.get(), normalized.into(), addressing, filter)?;
                // SAFETY: the driver has just given us this sampler.
                new.insert(unsafe { Owned::new(made, cl3::sampler::release_sampler) }).get()
            }
        })
    }
}

/// # Safety
/// `event` is writable or null.
unsafe fn launch(
    queue: cl_command_queue,
    kernel: cl_kernel,
    range: &Range,
    event: *mut cl_event,
) -> Result<Status, Status> {
    let Range { dimensions: dimensions @ 1..=3, offset, global, local } = range else {
        return Err(CL_INVALID_WORK_DIMENSION);
    };
    let offset = if *offset == [0; 3] { ptr::null() } else { offset.as_ptr() };
    let (global, local) = (global.as_ptr(), local.as_ref().map_or(ptr::null(), |local| local.as_ptr()));
    cl::call!(clEnqueueNDRangeKernel(queue, kernel, (*dimensions).into(), offset, global, local, 0, ptr::null(), event))
}
