//! The binary's entry point: process-wide setup and exit, around `cli::main`.

use std::io::Write;

#[cfg(target_env = "gnu")]
const MAX_MALLOC_ARENAS: libc::c_int = 2;

#[expect(unsafe_code, reason = "the environment, the allocator and the exit are process-wide, and belong here")]
fn main() {
    // Official ONNX Runtime builds upload telemetry unless this is set before they load.
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };

    // By default glibc creates a malloc arena for each thread, and each arena retains freed memory.
    // SAFETY: the call has no preconditions.
    #[cfg(target_env = "gnu")]
    let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, MAX_MALLOC_ARENAS) };

    install_abort_on_panic_hook();

    let exit_code = pylonwatch::cli::main();
    std::io::stdout().flush().ok();
    // `_exit` skips the exit handlers: some ONNX Runtime builds crash in theirs, and a worker may still run inference.
    // SAFETY: the call has no preconditions, and all output has been flushed.
    unsafe { libc::_exit(exit_code) }
}

/// Makes a panic in any thread abort the process, so that systemd restarts it. A daemon that lost a thread would
/// otherwise appear healthy while it inspects nothing.
fn install_abort_on_panic_hook() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic_info| {
        default_hook(panic_info);
        std::process::abort();
    }));
}
